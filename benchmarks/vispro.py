"""How well `nmn label` resolves the pronouns in the questions of VisPro (Yu et al. 2019).

    python benchmarks/vispro.py val.jsonl [--half test] [--show] [--json]

Dialogs 1, 3, 5, ... of the file are the dev half, on which the rules were tuned; the others are the
test half. They are written out in VisDial's format, and the output of `nmn label --json` is scored.

A pronoun counts as Refer if its round's `refers` has an entry whose text is that pronoun; the
second of two equal pronouns needs a second entry. That is right for type 0, which has an
antecedent, and wrong for type 2, which refers to nothing. The entry's antecedent is right if one of
the pronoun's labelled antecedents stands in the round named and has exactly the same words, case
and spacing aside. The looser figure asks only for the same round and the same last word.
"""

import argparse
import contextlib
import io
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from corefnmn.cli.label import label

Record = dict[str, Any]
_HALVES = {"dev": slice(0, None, 2), "test": slice(1, None, 2), "both": slice(None)}


def as_visdial(records: Sequence[Record]) -> Record:
    """Sentence 0 is the caption; questions and answers follow in turn."""
    questions: list[str] = []
    answers: list[str] = []
    dialogs = []
    for number, record in enumerate(records):
        caption, *turns = (" ".join(sentence) for sentence in record["sentences"])
        rounds = [{"question": len(questions) + i} for i in range(len(turns[::2]))]
        for i in range(len(turns[1::2])):
            rounds[i]["answer"] = len(answers) + i
        questions += turns[::2]
        answers += turns[1::2]
        dialogs.append({"image_id": number, "caption": caption, "dialog": rounds})
    return {"data": {"questions": questions, "answers": answers, "dialogs": dialogs}}


def labelled(records: Sequence[Record]) -> list[Record]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as out:
        path = Path(folder) / "dialogs.json"
        path.write_text(json.dumps(as_visdial(records)))
        label(path, as_json=True)
    return [json.loads(line) for line in out.getvalue().splitlines()]


def verdicts(record: Record, labels: Record) -> Iterator[tuple[str, bool, str]]:
    """For each pronoun of type 0 or 2 in a question: a measure, its outcome, and the case."""
    places = [i for i, sentence in enumerate(record["sentences"]) for _ in sentence]
    tokens = [token for sentence in record["sentences"] for token in sentence]
    for pronoun in record["pronoun_info"]:
        at, kind = pronoun["current_pronoun"][0], pronoun["reference_type"]
        place, word = places[at], tokens[at].lower()
        if place % 2 == 0 or kind == 1:
            continue
        repeats = [token.lower() for token in tokens[places.index(place) : at]].count(word)
        entries = [r for r in labels["rounds"][place // 2]["refers"] if r["text"] == word]
        entry = entries[repeats] if repeats < len(entries) else None
        given = entry and (entry["round"], _words(entry["antecedent"]))
        truths = [
            ((places[start] + 1) // 2, _words(" ".join(tokens[start : end + 1])))
            for start, end in pronoun["correct_NPs"]
        ]
        question = " ".join(record["sentences"][place])
        case = f"dialog {labels['image_id']}, round {place // 2 + 1}, '{word}' in: {question}"
        case += f"  given {given}, labelled {truths}"
        yield "refer", (entry is not None) == (kind == 0), case
        yield "always_refer", kind == 0, case
        if kind == 0:
            yield "antecedent", given in truths, case
            ends = [(number, words.split()[-1:]) for number, words in truths]
            yield "last_word", bool(given and (given[0], given[1].split()[-1:]) in ends), case


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("file", type=Path, help="one of VisPro's .jsonl files")
    parser.add_argument("--half", default="test", choices=_HALVES)
    parser.add_argument("--show", action="store_true", help="print each pronoun that goes amiss")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    if not options.file.is_file():
        parser.error(f"{options.file} is not a file")
    lines = options.file.read_text(encoding="utf-8").splitlines()
    records = [json.loads(line) for line in lines[_HALVES[options.half]]]
    right, total = Counter[str](), Counter[str]()
    for record, labels in zip(records, labelled(records), strict=True):
        for measure, is_right, case in verdicts(record, labels):
            right[measure] += is_right
            total[measure] += 1
            if options.show and not is_right and measure in ("refer", "antecedent"):
                print(f"{measure}: {case}")
    if options.json:
        print(json.dumps({name: {"right": right[name], "of": n} for name, n in total.items()}))
        return
    print(f"{options.half} half, {len(records)} dialogs")
    for name, n in total.items():
        print(f"{name.replace('_', ' '):13}{right[name] / n:7.1%}  ({right[name]} of {n})")


if __name__ == "__main__":
    main()
