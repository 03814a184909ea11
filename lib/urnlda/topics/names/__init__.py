"""The names of topics and themes."""
