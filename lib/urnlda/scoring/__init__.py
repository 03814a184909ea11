"""Profiles and recommendations for blocks of users."""
