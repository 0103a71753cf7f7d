"""Weak programs for the captions and questions of a visual dialog (section 4.2 of the paper)."""
