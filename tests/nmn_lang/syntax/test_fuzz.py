"""Any bytes give a program or an NmnError. For a long, coverage-guided search:

pip install atheris
python tests/nmn_lang/syntax/test_fuzz.py -max_total_time=300 $(mktemp -d) examples
"""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nmn_lang
from nmn_lang import strategies
from nmn_lang.syntax.lexer import decode

WORDS = "Find Find[a] Refer Count Not and Describe[b] let caption x <eos> Exist Scene Equal 2 == >="
PIECES = st.sampled_from([*WORDS.split(), *"=(),~&|;\n[]\\#4'<>"])
TEXTS = st.lists(PIECES, max_size=10).map(" ".join) | st.text(max_size=20)


def check(data):
    try:
        source = decode(data, "fuzzed")
        program = nmn_lang.compile(source).graph["program"]
    except nmn_lang.NmnError as error:
        message = str(error)
    else:
        for text in (program.to_infix(), program.to_rpn(), nmn_lang.format_source(source)):
            assert nmn_lang.parse(text) == program
        return
    assert "error: " in message
    assert message.replace("\n", "").replace("\t", "").isprintable()


@pytest.mark.slow
@settings(max_examples=1500)
@given(TEXTS.map(str.encode) | TEXTS.map(lambda text: text.encode("utf-16")) | st.binary())
def test_any_bytes_give_a_program_or_a_message(data):
    check(data)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    strategies.programs(modules="all"),
    st.integers(0, 200),
    st.integers(0, 3),
    st.binary(max_size=3),
)
def test_so_does_a_program_with_some_bytes_changed(program, place, removed, added):
    data = program.to_infix().encode()
    place %= len(data)
    check(data[:place] + added + data[place + removed :])


if __name__ == "__main__":
    import atheris

    atheris.instrument_all()
    atheris.Setup([*sys.argv, "-max_len=300"], check)
    atheris.Fuzz()
