"""Programs and questions on users' images, for any family of model.

`network.py` is what a family's network must do. `execution.py` runs programs through it,
`dialog_loop.py` alternates between parsing questions and running them, and `reporting.py` turns the
tensors into a `Result`.
"""
