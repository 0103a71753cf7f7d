"""The trainer that all model families share, on one process or on several.

A family supplies a `TrainingTask` (`task.py`). A run starts in `trainer.py`, loops in `loop.py`,
takes its optimizer steps in `updates.py`, and is saved by `checkpoints.py`.
"""
