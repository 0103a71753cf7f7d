"""Trains every learned part of the photo model from public files. docs/photo.md has the command.

- The generator and its tagger of things learn from VisDial's weak labels, GQA's programs, and
  model-written wordings for what those seldom ask.
- Refer learns from the weak labels' antecedents, from VisPro's, and from model-written dialogs.
- The prior on answers and the scorer of options learn from VisDial's questions and answers. The
  prior also learns which questions no picture can settle, from "can't tell" and model-written ones.
- Find's regressions learn from COCO's boxes.
- The heads learn from the model's own runs on the photos of all three sets.

Dialogs of VisPro's test half are left out of the text.
"""
