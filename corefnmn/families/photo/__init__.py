"""The `photo` model: CorefNMN on pretrained networks, for any photograph and any question.

A learned generator turns English into programs (`parser.py`). A detector turns the photo into
regions, and a VQA network encodes it once (`encoder.py`). The `modules` weigh what both say with
small learned heads (`heads.py`). `fitting` trains all the learned parts, and `tuning` goes on
from them with a user's data.
"""
