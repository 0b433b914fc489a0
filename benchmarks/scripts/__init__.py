"""What the `commands` cases run as whole processes. Each script prints one JSON object."""
