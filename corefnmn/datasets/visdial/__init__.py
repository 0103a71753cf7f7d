"""VisDial: its official files, and the data set that is prepared from them.

`official.py` reads the JSON, `prepare.py` turns it into one HDF5 file, and `split.py` serves that
file.
"""
