"""Questions in English on their way to a result: what was read, and what to doubt about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from corefnmn.core.results import Result, Round
from corefnmn.parsing.mentions import History
from corefnmn.parsing.word_parser import Reader, Reading
from corefnmn.text.lexicon import checked_words
from nmn_lang.errors import NmnError, nearest, shortened
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Node, postorder

_NAMED = 5  # unknown words of one question


@dataclass(frozen=True)
class Utterance:
    """A question or a caption, with the generator's reading of it."""

    text: str
    words: tuple[str, ...]  # as the generator was given them
    reading: Reading
    warnings: tuple[str, ...]
    is_caption: bool = False

    @property
    def program(self) -> Program:
        """Empty, if it was not read."""
        tree = self.reading.program
        return Program([] if tree is None else [Caption(tree) if self.is_caption else tree])


def read_question(reader: Reader, question: str, history: History) -> Utterance:
    checked_words(question)
    (reading,) = reader.read([question], [history])
    quoted, warnings = f'"{shortened(question.strip())}"', []
    if reading.program is None:
        warnings.append(f"cannot read {quoted}: {_cause(reader, question, history, reading)}")
    elif reading.is_doubtful:
        warnings.append(
            f"{quoted} may be misread ({reading.probability:.0%} sure): see its program"
        )
    if "[" not in question:
        warnings = [*_unknown_words(reader, question), *warnings]
    return Utterance(question, reader.lexicon.split(question), reading, tuple(warnings))


def read_caption(reader: Reader, caption: str) -> Utterance:
    """All that follows may rest on a caption, so one that cannot be read is an error."""
    checked_words(caption, "caption")
    (reading,) = reader.read([caption], [History()], caption=True)
    unknown = tuple(_unknown_words(reader, caption))
    if reading.program is None:
        raise NmnError(
            "; ".join(
                [f'cannot read the caption "{shortened(caption)}": {reading.fault}', *unknown]
            ),
            hint='name some digits, as in "two red 4\'s", or ' * reader.reads_digits
            + "give a program, as in Find[red]",
        )
    return Utterance(caption, reader.lexicon.split(caption), reading, unknown, is_caption=True)


def with_words(result: Result, utterances: Sequence[Utterance]) -> Result:
    """The result of the utterances' programs, with their words, and a round for each unread one."""
    caption, run, rounds = result.caption, iter(result.rounds), []
    for utterance in utterances:
        if utterance.is_caption:
            assert caption is not None
            caption = _worded(caption, utterance)
        elif utterance.reading.program is None:
            rounds.append(Round("unread", None, "", (), question=utterance.text))
        else:
            rounds.append(_worded(next(run), utterance))
    doubts = dict.fromkeys(warning for utterance in utterances for warning in utterance.warnings)
    return replace(result, warnings=[*doubts, *result.warnings], caption=caption, rounds=rounds)


def _worded(round_: Round, utterance: Utterance) -> Round:
    """Each step gets the attention of the token that it was lowered from."""
    reading, steps = utterance.reading, {step.id: step for step in round_.steps}
    assert reading.program is not None
    token_of: dict[int, int] = {}
    waiting = [round_.steps[-1].id]
    for token, node in reversed(list(enumerate(postorder(reading.program)))):
        own = [waiting.pop()]
        if isinstance(node, Node) and node.module == "Exclude":  # And(Find, Not(input))
            own += steps[own[0]].inputs
        waiting += steps[own[-1]].inputs
        token_of |= dict.fromkeys(own, token)
    words, weights = utterance.words, reading.attention.tolist()
    worded = (
        replace(step, words=tuple(zip(words, weights[token_of[step.id]], strict=True)))
        for step in round_.steps
    )
    return replace(
        round_, steps=tuple(worded), question=utterance.text, program_confidence=reading.probability
    )


def _cause(reader: Reader, question: str, history: History, reading: Reading) -> str:
    if "[" in question:
        return "it looks like a program, which is for nmn run or dialog.run"
    if not history.has_pool:
        (later,) = reader.read([question], [History(has_pool=True)])
        if later.program is not None and any(
            node.module == "Refer" for node in Program([later.program]).nodes()
        ):
            return "it refers back, but no round has come before it"
    if not reader.reads_digits:
        return f"{reading.fault}"
    return f"{reading.fault}; this model counts, finds and describes the digits of a grid"


def _unknown_words(reader: Reader, text: str) -> Iterator[str]:
    lexicon = reader.lexicon
    known = [*lexicon.words[1:], *lexicon.spellings]
    for word in list(dict.fromkeys(lexicon.unknown(text)))[:_NAMED]:
        # A slip of the finger seldom changes the first letter: "even" is not "seven".
        alike = [w for w in known if w[0] == word[0] and abs(len(w) - len(word)) < 2 < len(w)]
        close = nearest(word, alike, cutoff=0.8)
        guess = f" (did you mean {close[0]}?)" if close else ""
        yield f"this model does not know the word '{shortened(word)}'{guess}"
