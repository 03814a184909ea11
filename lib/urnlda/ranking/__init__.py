"""Learning how to order a user's candidates, and finding similar items."""
