"""The trainer, for any family: one loop, one folder of checkpoints, one or many processes.

A family gives it a `TrainingTask`, and `trainer.py` is where a run starts.
"""
