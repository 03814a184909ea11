"""Topics for people: their names, and a team's say over them."""
