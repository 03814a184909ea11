"""Choosing the users who are likeliest to take some items next."""
