"""Answers and programs against a data set's."""
