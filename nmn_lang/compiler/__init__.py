"""Syntax trees to a DAG: type checking, lowering, and the token masks for a decoder."""
