"""What became of the input and of each step, for the log and for the manifest."""
