"""One prepared dialog, in words, for `nmn data show`."""

from typing import Any

import numpy as np

from corefnmn.datasets.visdial.split import VisDial
from corefnmn.text.lexicon import split as words_of
from nmn_lang.errors import NmnError, printable
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Node, rewritten


def as_json(split: VisDial, index: int) -> dict[str, Any]:
    """A dialog's caption, questions, answers and programs."""
    if not 0 <= index < len(split):
        raise NmnError(f"the {split.name} split has {len(split):,} dialogs, so no index {index}")
    lines, _ = split.lines_of(np.array([index]))
    texts, answers = split.strings(split.text[lines]), split.answer[lines]
    programs = [_program(*split.label(line), text) for line, text in zip(lines, texts, strict=True)]
    answer_texts = split.strings(answers.clip(min=0))
    rounds = [
        {
            "question": texts[i],
            "answer": answer_texts[i] if answers[i] >= 0 else None,
            "program": programs[i],
        }
        for i in range(1, len(lines))
    ]
    about = {"split": split.name, "image": index, "image_id": int(split.image_ids[index])}
    return about | {"caption": {"text": texts[0], "program": programs[0]}, "rounds": rounds}


def as_text(example: dict[str, Any]) -> str:
    """Format what `as_json` gives for the terminal."""
    lines = [f"{example['split']} dialog {example['image']}, about image {example['image_id']}"]
    lines += [f"   0. {example['caption']['text']}", f"      {example['caption']['program']}"]
    for number, round_ in enumerate(example["rounds"], 1):
        lines += [f"{number:>4}. {round_['question']}  {round_['answer'] or ''}".rstrip()]
        lines += [f"      {round_['program']}"]
    return "\n".join(map(printable, lines))


def _program(layout: Node, spans: list[int], sentence: str) -> str:
    """A layout in infix, with each module's span of the sentence as its text."""

    def worded(token: int, node: Node) -> tuple[str, str | None]:
        words = (word for i, word in enumerate(words_of(sentence)) if spans[token] >> i & 1)
        return node.module, " ".join(words) or None

    return infix(rewritten(layout, worded))
