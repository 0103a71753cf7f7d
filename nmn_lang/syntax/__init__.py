"""Source text to syntax trees and back: the lexer, the parser, the tree and the printers."""
