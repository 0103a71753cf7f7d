"""Reading and writing files: images, JSON, HDF5 and weights, with errors that name the cause."""
