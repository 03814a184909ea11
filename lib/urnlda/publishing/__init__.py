"""A run in its output folder: the attempt, staging, lock, history, retention and erasure."""
