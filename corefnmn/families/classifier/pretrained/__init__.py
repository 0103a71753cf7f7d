"""Models whose encoder is a frozen pretrained network, with a learned head on top.

`settings.py` fits a model to its features. `sources.py` gives those of a data set's images, and
`encoder.py` those of a new one. `phrases.py` reads texts that training never showed.
"""
