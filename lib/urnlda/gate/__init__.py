"""The checks that refuse a run which is clearly worse than the earlier ones."""
