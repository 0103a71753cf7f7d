"""How well pronouns are resolved on VisPro (Yu et al. 2019): by `nmn label`, and by a photo model.

    python benchmarks/vispro.py val.jsonl [--model photo] [--half test] [--show] [--json]

Dialogs 1, 3, 5, ... of the file are the dev half, on which the rules were tuned and Refer was
trained; the others are the test half.

A pronoun counts as Refer if its round has a Refer whose text is that pronoun; the second of two
equal pronouns needs a second. That is right for one with an antecedent, and wrong for one that
refers to nothing. The antecedent is right if one of the labelled ones stands in the round named and
has exactly the same words, case and spacing aside. The looser figure asks only for the same round
and the same last word.

A model's Refer is asked about every pronoun that has an antecedent, over the pool that its own
programs make of the true dialog. It gives a thing's words without those before them, such as "a" or
"two", so the labelled phrase needs only to end in them.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

import corefnmn
from corefnmn.datasets import vispro
from corefnmn.families.photo import nouns
from corefnmn.families.photo.discourse import Discourse, Mention
from corefnmn.families.photo.modules.refer import latest_named
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.parser import PhotoParser
from corefnmn.families.photo.reader import Reader
from corefnmn.parsing.labelling.labeller import Labeller
from nmn_lang import Program
from nmn_lang.compiler.lowering import lower

Antecedent = tuple[int, str]  # its round, and its words
Reading = tuple[bool, Antecedent | None]  # of a pronoun: whether it is a Refer, and what for


def by_labeller(dialog: vispro.Dialog, labeller: Labeller) -> Iterator[Reading]:
    conversation, labels = labeller.conversation(dialog.caption), []
    for question, answer in dialog.rounds:
        labels.append(conversation.ask(question))
        conversation.add_answer(answer)
    for pronoun in dialog.pronouns:
        found = [r for r in labels[pronoun.round - 1].refers if r.text == pronoun.word]
        own = found[pronoun.repeats : pronoun.repeats + 1]
        yield bool(own), (own[0].round, own[0].antecedent) if own else None


@torch.no_grad()
def by_model(dialog: vispro.Dialog, reader: Reader) -> list[Reading]:
    """No photo is needed, since Refer's scorer reads only words."""
    parser = PhotoParser(reader)
    turns, history = [parser.parse_caption(dialog.caption)], parser.empty_history()
    for question, _ in dialog.rounds:
        history = parser.remember(history, turns[-1], None)
        turns += parser.parse([question], [history])
    numbers = [number for number, turn in enumerate(turns) if turn.program is not None]
    dag = lower(Program(statement for turn in turns for statement in turn.statements.statements))
    discourse = Discourse(dag, reader.things_in, [dialog.rounds[n - 1][1] for n in numbers[1:]])

    def resolved(text: str, now: int) -> Mention | None:
        mentions = discourse.mentions(now)
        if not nouns.pronoun(text):
            return latest_named(text, mentions)
        return reader.resolve(mentions, now, text, discourse.question(now)) if mentions else None

    for index, step in enumerate(dag.steps):
        if step.module == "Refer" and (referent := resolved(step.text or "it", step.round)):
            discourse.referents[index] = referent
    readings: list[Reading] = []
    for pronoun in dialog.pronouns:
        now = sum(number < pronoun.round for number in numbers)
        is_refer = ("Refer", pronoun.word, now) in {(s.module, s.text, s.round) for s in dag.steps}
        referent = resolved(pronoun.word, now)
        given = referent and (numbers[referent.named_in], referent.phrase.noun)
        readings.append((is_refer, given))
    return readings


def verdicts(pronoun: vispro.Pronoun, reading: Reading, *, is_exact: bool) -> dict[str, bool]:
    (is_refer, given), refers = reading, bool(pronoun.antecedents)
    found = {"refer": is_refer == refers, "always_refer": refers}
    if refers:
        round_, words = given or (-1, "")
        own = _words(words)
        truths = [_words(text) for number, text in pronoun.antecedents if number == round_]
        ends = truths if is_exact else [truth[-len(own) :] for truth in truths]
        found["antecedent"] = own in ends
        found["last_word"] = own[-1:] in [truth[-1:] for truth in truths]
    return found


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="one of VisPro's .jsonl files")
    parser.add_argument("--half", default="test", choices=vispro.HALVES)
    parser.add_argument("--model", help="a photo model, to score in the labeller's place")
    parser.add_argument("--show", action="store_true", help="print each pronoun that goes amiss")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    if not options.file.is_file():
        parser.error(f"{options.file} is not a file")
    dialogs = vispro.read(options.file, options.half)
    if options.model is None:
        labeller = Labeller()
        readings = [list(by_labeller(dialog, labeller)) for dialog in dialogs]
    else:
        network = corefnmn.load(options.model).network
        assert isinstance(network, PhotoNetwork)
        readings = [by_model(dialog, network.reader) for dialog in dialogs]
    right, total = Counter[str](), Counter[str]()
    for dialog, own in zip(dialogs, readings, strict=True):
        for pronoun, reading in zip(dialog.pronouns, own, strict=True):
            found = verdicts(pronoun, reading, is_exact=options.model is None)
            right.update(found)
            total.update(found.keys())
            if options.show and not (found["refer"] and found.get("antecedent", True)):
                question = dialog.rounds[pronoun.round - 1][0]
                print(f"'{pronoun.word}' in round {pronoun.round}: {question}", end="  ")
                print(f"given {reading}, labelled {list(pronoun.antecedents)}")
    if options.json:
        print(json.dumps({name: {"right": right[name], "of": n} for name, n in total.items()}))
        return
    print(f"{options.half} half, {len(dialogs)} dialogs")
    for name, n in total.items():
        print(f"{name.replace('_', ' '):13}{right[name] / n:7.1%}  ({right[name]} of {n})")


if __name__ == "__main__":
    main()
