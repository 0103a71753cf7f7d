"""Feature files: HDF5 files of precomputed image features.

It reads those of `nmn features` and of other tools, and writes the former.
"""

from corefnmn.io import hdf5

FORMAT = hdf5.Format(
    "corefnmn-features",
    version=2,
    checked_since=2,
    label="an HDF5 file",
    command="nmn features --force",
)
NO_IMAGE = -1  # the image_id of a row that holds no features
