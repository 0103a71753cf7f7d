"""A program, checked against a model's modules and words."""

from corefnmn.core.bound_program import bind
from corefnmn.core.config import ModelConfig
from corefnmn.families.photo.vocabulary import PhotoVocabulary


def test_a_dialog_warns_of_a_new_slip_once_and_of_no_unused_name():
    model = ModelConfig(), PhotoVocabulary()
    start = bind("Count(Find[dog])", *model)
    slipped = bind("let a = Find[dog]; Count(Find[dog Find[cat])", *model, after=start)
    assert [w.hint for w in slipped.warnings] == ["is a ] missing?"]
    assert bind("Count(Find[cat])", *model, after=slipped).warnings == ()
