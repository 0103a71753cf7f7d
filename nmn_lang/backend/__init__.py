"""The torch backend: DAGs to a batched plan, and the plan to maps and contexts.

The only part of `nmn_lang` that imports torch. docs/architecture.md describes it.
"""
