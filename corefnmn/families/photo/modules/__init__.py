"""The photo model's modules. A map is a fuzzy set of positions; a context holds probabilities.

Most of them gather evidence from the detector, the VQA network and the dialog's words, and let a
small learned head weigh it. Each asks the VQA network once for a whole wave of calls.
"""
