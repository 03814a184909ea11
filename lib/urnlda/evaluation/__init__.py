"""Held-out scores, coherence and diagnostics."""
