"""The kinds of model. Nothing outside this package asks which one it has.

- `classifier` sees a grid with a small CNN, and answers with one word of a list, as `digits` does.
- `visdial` is the paper's full model, on a backbone's features, and ranks answers in free text.
- `photo` runs on pretrained networks, and trains only small parts on top of them.

`interface.py` says what a family supplies, and `registry.py` finds one from a model or a data set.
No family imports another.
"""
