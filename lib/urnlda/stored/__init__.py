"""The stored format: its documents, their one upgrade, and the reader of a model."""
