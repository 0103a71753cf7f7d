"""`nmn train --init photo`: fine-tunes the learned parts on a user's data, by the shared trainer.

`lessons.py` reads the data, `marking.py` runs a photo's dialogs with gradients, and `objective.py`
adds the losses of Refer and the generator, and the pull towards the starting weights.
"""
