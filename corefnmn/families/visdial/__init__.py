"""The paper's model for VisDial: text arguments may be any words, and answers are ranked.

`network.py` holds the model and `tasks.py` is the entry to training and evaluation. Both of those
run their batches through `compiled_batch.py`.
"""
