"""Feature files: HDF5 files of precomputed image features.

It reads those of `nmn features` and of other tools, and writes the former.
"""

FORMAT, VERSION = "corefnmn-features", 1
NO_IMAGE = -1  # the image_id of a row that holds no features
