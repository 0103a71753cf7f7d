from itertools import product

import pytest

from nmn_lang import NmnError, TokenMasks, check, from_tokens, parse
from nmn_lang.syntax.tree import is_context


def statements(masks, written=()):
    for token in masks.allowed(written):
        yield from [written] if token == "<eos>" else statements(masks, (*written, token))


def is_round(tokens):
    try:
        check(" ".join(tokens))
    except NmnError:
        return False
    return is_context(parse(" ".join(tokens)).statements[0])


def test_the_masks_allow_exactly_the_rounds_that_check():
    tokens = ["Find[a]", "Refer[it]", "_Not", "Exist", "Find[b\\]]"]
    strings = (s for length in range(1, 5) for s in product(tokens, repeat=length))
    allowed = set(statements(TokenMasks(tokens, max_modules=4)))
    assert allowed == set(filter(is_round, strings))
    assert ("Find[a]", "Exist", "_Not") in allowed


def test_a_mask_is_in_the_decoders_order():
    masks = TokenMasks(["<eos>", "Refer", "Count", "2", ">"], max_modules=4, pool=True)
    assert masks.mask() == [False, True, False, True, False]
    assert masks.allowed(["Refer", "Count"]) == ["<eos>", "2"]
    assert masks.allowed(["Refer", "Count", "2", ">", "<eos>", "<eos>"]) == ["<eos>"]
    assert from_tokens(["Refer", "Count", "2", ">", "<eos>"]).module == "Greater"
    assert TokenMasks(["Scene", "Count"], goal="attention").allowed(["Scene"]) == ["<eos>"]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: TokenMasks(["Fnd[a]"]), "did you mean Find"),
        (lambda: TokenMasks(["Find[a] Count"]), "is not a token"),
        (lambda: TokenMasks(["&"]), "is not a token"),
        (lambda: TokenMasks(["And[a]"]), "takes no text"),
        (lambda: TokenMasks("Find"), "are a list"),
        (lambda: TokenMasks(["Refer", "Count"]), "make no context"),
        (lambda: TokenMasks(["Find"], goal="truth"), "unknown goal"),
        (lambda: TokenMasks(["Find"], max_modules=0), "from 1 to 200"),
        (lambda: TokenMasks(["Find", "Count"]).mask(["Count"]), "not allowed after 0"),
        (lambda: TokenMasks(["Find", "Count"]).mask(["Exist"]), "not allowed after 0"),
    ],
)
def test_bad_input_is_named(use, message):
    with pytest.raises(NmnError, match=message):
        use()
