"""Models that see a grid of cells with a small CNN, and answer with one word of a fixed list.

The shipped `digits` is one. They learn from MNIST Dialog, or from a JSON Lines file of one's own.
"""
