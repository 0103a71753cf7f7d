"""HDF5 files of image features: reading ours and others', and writing ours."""

FORMAT, VERSION = "corefnmn-features", 1
NO_IMAGE = -1  # the image_id of a row that holds no features
