"""VisPro (Yu et al. 2019): VisDial dialogs, with pronouns labelled by its crowd workers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corefnmn.io import formats

HALVES = {"dev": slice(0, None, 2), "test": slice(1, None, 2), "both": slice(None)}  # of the lines
_NOT_AMONG_THE_CANDIDATES = 1  # a `reference_type`


@dataclass(frozen=True)
class Pronoun:
    """A pronoun in a question. It has no antecedents if it refers to nothing: "is it sunny"."""

    round: int
    word: str  # in lower case
    repeats: int  # how often the same word stands before it in its question
    antecedents: tuple[tuple[int, str], ...]  # each with its round; the caption's is 0


@dataclass(frozen=True)
class Dialog:
    caption: str
    rounds: tuple[tuple[str, str], ...]  # each question and its answer
    pronouns: tuple[Pronoun, ...]


def read(path: Path, half: str) -> list[Dialog]:
    """One half of one of VisPro's .jsonl files."""
    lines = list(formats.numbered_lines(path))[HALVES[half]]
    return [_dialog(formats.parse_json(line, place)) for place, line in lines]


def _dialog(record: dict[str, Any]) -> Dialog:
    """Sentence 0 is the caption, and questions and answers follow. Spans count all their tokens."""
    caption, *turns = (" ".join(sentence) for sentence in record["sentences"])
    sentence_of = [i for i, sentence in enumerate(record["sentences"]) for _ in sentence]
    tokens = [token for sentence in record["sentences"] for token in sentence]
    pronouns = []
    for labels in record["pronoun_info"]:
        at = labels["current_pronoun"][0]
        sentence, word = sentence_of[at], tokens[at].lower()
        if sentence % 2 == 0 or labels["reference_type"] == _NOT_AMONG_THE_CANDIDATES:
            continue
        before = [token.lower() for token in tokens[sentence_of.index(sentence) : at]]
        antecedents = tuple(
            ((sentence_of[start] + 1) // 2, " ".join(tokens[start : end + 1]))
            for start, end in (labels["correct_NPs"] if labels["reference_type"] == 0 else ())
        )
        pronouns.append(Pronoun((sentence + 1) // 2, word, before.count(word), antecedents))
    answers = [*turns[1::2], ""]
    return Dialog(caption, tuple(zip(turns[::2], answers, strict=False)), tuple(pronouns))
