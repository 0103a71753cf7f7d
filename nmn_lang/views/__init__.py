"""A compiled program as people and other tools read it."""
