from random import Random

import pytest

from corefnmn.core.sketch import TOKENS
from corefnmn.datasets.mnist_dialog import english, wordings
from corefnmn.parsing.layouts import sketch_of
from corefnmn.parsing.prompts import Start
from corefnmn.text.lexicon import UNKNOWN

LEXICON = english.vocabulary().lexicon
DRAWN = wordings.draw(3000, Random(0))
READABLE = [wording for wording in DRAWN if wording.program is not None]


def test_every_sketch_is_well_typed_where_it_stands():
    for _, sketch, is_caption, has_pool in READABLE:
        start = Start.LATER_ROUND if has_pool else Start.FIRST_ROUND
        modules = [TOKENS[call.module] for call in sketch.postorder()]
        assert sketch_of(modules, Start.CAPTION if is_caption else start, typed=True)


def test_a_sketch_has_its_texts_in_the_words():
    """But for a few in which careless typing has lost the word."""
    found = [
        any(LEXICON.sense(call.module, word) == call.text for word in LEXICON.spelled(text))
        for text, sketch, _, _ in READABLE
        for call in sketch.postorder()
        if call.text
    ]
    assert sum(found) > 0.999 * len(found)


def test_the_draws_use_every_token_and_only_known_words():
    used = {call.module for wording in READABLE for call in wording.program.postorder()}
    assert used == set(LEXICON.modules)
    assert 0.8 < len(READABLE) / len(DRAWN) < 0.9
    for wording in DRAWN:
        assert set(LEXICON.unknown(wording.text)) <= {UNKNOWN}


def test_the_shipped_model_has_the_grammars_lexicon(model):
    assert model.vocabulary.lexicon == LEXICON


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("What COLOUR is it?", "what color is it"),
        ("any 4's, 4’s, 4 's or fours…", "any 4s 4s 4s or 4s"),
        ("“non-grey”\u200b ４\u00a0", "non silver 4"),
        ("what's 2+2", "whats 2 + 2"),
        ("1-3, 4..6", "1 to 3 4 to 6"),
        ("Could you please count the light blue squares?", "count the cyan cells"),
        ("hwo many yelow digitts have a backgrounf", "how many yellow digits have a background"),
        ("even car zebra", "even car zebra"),
    ],
)
def test_typed_text_is_split_and_spelled(typed, read):
    assert " ".join(LEXICON.shown_words(typed)) == read
