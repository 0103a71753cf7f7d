"""Results, graphs and examples as people read them."""
