"""`nmn probe`: each module alone, on true inputs, against the truth."""
