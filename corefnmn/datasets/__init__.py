"""Data sets: reading, making and augmenting them. They know no network.

`split.py` is the interface of a split of images with dialogs, which `mnist_dialog/` and `jsonl/`
implement. `visdial/` has its own, since its answers are ranked and its images are features.
`photo_dialogs.py` serves JSON Lines and VisDial alike, as text and paths of photos.
"""
