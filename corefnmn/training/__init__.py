"""The trainer: one loop, folder and team for every kind of data."""
