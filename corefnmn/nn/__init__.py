"""Layers that several families share: image encoders, module libraries, and their base classes."""
