"""Edges to arrays."""
