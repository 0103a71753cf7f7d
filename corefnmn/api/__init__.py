"""What users call: the one `Model`, `load`, and `train`, `evaluate` and `probe`.

Each finds the family of its model or its data, and hands the work to the layers below.
"""
