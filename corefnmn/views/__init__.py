"""Shows results, scores and examples to people: in the terminal, as HTML, or as a figure."""
