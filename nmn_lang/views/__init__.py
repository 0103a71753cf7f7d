"""Shows a compiled program's graph: as text, JSON, Graphviz source or SVG."""
