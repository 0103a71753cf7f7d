"""Measuring a model, for any family: accuracy by group, VisDial's ranks, and the probe."""
