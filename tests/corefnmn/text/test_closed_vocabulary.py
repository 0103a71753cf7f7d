import pytest

from corefnmn.core.bound_program import bind
from corefnmn.core.config import ModelConfig
from corefnmn.text import digits
from nmn_lang import NmnError

VOCABULARY = digits.vocabulary()


@pytest.mark.parametrize(
    ("module", "text", "word"),
    [
        ("Find", "4's", "4"),
        ("Find", "4’s", "4"),
        ("Find", '"RED" digits.', "red"),
        ("Find", "digits in a yellow background", "yellow"),
        ("Find", "digits with a stroke", "stroke"),
        ("Exclude", "flat digits", "flat"),
        ("Refer", "the digit", "it"),
        ("Refer", "the blue digit", "blue"),
        ("Refer", "the 4", "4"),
        ("Relocate", "at the left of", "left"),
        ("Describe", "background color", "background"),
        ("Describe", "What colour?", "color"),
        ("Count", "anything", None),
    ],
)
def test_phrasings(module, text, word):
    assert VOCABULARY.read(module, text) == word


@pytest.mark.parametrize(
    ("source", "message", "hint"),
    [
        ("Find[gren]", "does not know the word 'gren'", "did you mean green?"),
        ("Find[dog]", "does not know the word 'dog'", "--model photo"),
        ("Find[purple]", "'purple'", "did you mean violet?"),
        ("Find[four]", "'four'", "did you mean 4?"),
        ("Find[red 4]", "more than one thing", "Find[red] & Find[4]"),
        ("Find[~red]", "'~' cannot stand inside", "did you mean ~Find[red]?"),
        ("Find[!red]", "'!' cannot stand inside", "did you mean ~Find[red]?"),
        ("Find[not red]", "'not' cannot stand inside", "did you mean ~Find[red]?"),
        ("Find[red || blue]", "'|' cannot", "did you mean Find[red] | Find[blue]?"),
        ("Find[red and not 4]", "'and' cannot", "did you mean Find[red] & ~Find[4]?"),
        ("Find[non-red]", "'non' cannot", "did you mean ~Find[red]?"),
        ("Find[!=4]", "'!=' cannot", "did you mean ~Find[4]?"),
        ("Find[~(red|blue)]", "'~' cannot", "plain words"),
        ("Find[not red 4]", "'not' cannot", "plain words"),
        ("Find[red & Find[4]", "'&' cannot", "is a ] missing?"),
        ("Find[>4]", "'>' cannot", "plain words"),
        ("Count[~red](Find[4])", "'~' cannot", "plain words"),
        ("Find[red background]", "cannot read", "Find takes"),
        ("Find[digits]", "cannot read", "Find takes"),
        ("Find[left]", "cannot read", "is for Relocate"),
        ("Describe[red](Find[4])", "cannot read", "number color background style"),
        ("Find Count", "Find lacks its text", "Find[0]"),
    ],
)
def test_text_that_cannot_be_read(source, message, hint):
    with pytest.raises(NmnError) as raised:
        bind(source, ModelConfig(), VOCABULARY)
    assert message in raised.value.message
    assert hint in raised.value.hint


def test_every_bad_word_is_underlined():
    with pytest.raises(NmnError) as raised:
        bind("Describe[size](Find[dog])\nFind[red] Relocate", ModelConfig(), VOCABULARY)
    spans = [d.span.text for d in raised.value.diagnostics]
    assert spans == ["Find[dog]", "Describe[size]", "Relocate"]
