"""Results, scores and examples as people read them."""
