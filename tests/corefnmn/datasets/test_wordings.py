from random import Random

import pytest

from corefnmn.datasets.mnist_dialog import english, wordings
from corefnmn.text.lexicon import UNKNOWN, split
from nmn_lang import Caption, Program, check, parse

VOCABULARY = english.vocabulary(wordings.texts())
DRAWN = wordings.draw(3000, Random(0))


def test_every_program_compiles_where_it_stands_and_has_its_words_in_the_text():
    lexicon = VOCABULARY.lexicon
    for text, tree, is_caption, has_pool in (w for w in DRAWN if w.program is not None):
        before = parse("Count(Find[4])") if has_pool else Program()
        assert check(before + Program([Caption(tree) if is_caption else tree])) == []
        assert (tree.signature.output == "attention") == is_caption
        words = [lexicon.spell(word) for word in split(text)]
        for node in Program([tree]).nodes():
            senses = {lexicon.sense(node.module, word) for word in words} - {None}
            assert node.text in (senses or {node.signature.default_text})  # "colour?" has no "it"


def test_the_draws_use_every_module_and_only_known_words():
    trees = [w.program for w in DRAWN if w.program is not None]
    assert {n.module for n in Program(trees).nodes()} == set(VOCABULARY.lexicon.modules)
    assert 0.6 < len(trees) / len(DRAWN) < 0.8
    for wording in DRAWN:
        rows = VOCABULARY.lexicon.ids(wording.text)
        assert [not row for row in rows] == [word == UNKNOWN for word in split(wording.text)]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("What COLOUR is it?", "what color is it"),
        ("any 4's, 4’s, 4 's or fours…", "any 4s 4s 4s or 4s"),
        ("“non-grey”\u200b ４\u00a0", "non silver 4"),
        ("what's 2+2", "whats 2 + 2"),
    ],
)
def test_typed_text_is_split_and_spelled(typed, read):
    assert " ".join(map(VOCABULARY.lexicon.spell, split(typed))) == read
