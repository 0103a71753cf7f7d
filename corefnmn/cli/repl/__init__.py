"""`nmn repl`: programs and questions, line by line, over one pool."""
