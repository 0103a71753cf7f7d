"""Image features: a pretrained backbone makes them, and HDF5 files keep them."""

DEFAULT_BACKBONE = "facebook/dinov2-small"
FORMAT, VERSION = "corefnmn-features", 1
NO_IMAGE = -1  # the image_id of a row that holds no features
