"""What a user may ask for. Nothing heavy is imported here, so that the command's help is quick."""
