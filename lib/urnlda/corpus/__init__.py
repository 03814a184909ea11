"""Events to blocks of tokens."""
