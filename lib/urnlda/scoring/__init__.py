"""Profiles from a model, on Spark."""
