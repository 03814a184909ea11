"""`--topics auto`: finding which topics a log has."""
