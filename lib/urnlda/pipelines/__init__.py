"""Each job, start to end."""
