"""Tables, and the staging that publishes them whole."""
