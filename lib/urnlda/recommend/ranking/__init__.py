"""Learning a ranking, and choosing between it and the fixed mix."""
