"""Files and frames to typed batches and blocks."""
