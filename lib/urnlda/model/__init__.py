"""A model's arrays: its catalogue, its rows in blocks of items, and its topics' top lists."""
