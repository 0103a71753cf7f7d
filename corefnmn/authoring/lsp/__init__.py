"""`nmn lsp`: the language server. It needs pygls (the `lsp` extra), and never imports torch."""
