"""VisDial: its official files, and the data set that is prepared from them."""
