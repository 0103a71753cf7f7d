"""What each round of a user's data teaches: the program to run, the generator, and own answers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from corefnmn.core.config import TrainingConfig
from corefnmn.datasets.jsonl.records import Record, Round
from corefnmn.families.photo import nouns, phrases, programs
from corefnmn.families.photo.discourse import Discourse
from corefnmn.families.photo.examples import plugins_in
from corefnmn.families.photo.fitting import examples
from corefnmn.families.photo.fitting.examples import Example
from corefnmn.families.photo.generator import MODULES
from corefnmn.families.photo.own_answers import in_general
from corefnmn.families.photo.settings import WordLists
from corefnmn.families.photo.vocabulary import PhotoVocabulary
from corefnmn.families.photo.wording import as_said
from corefnmn.text.lexicon import split
from nmn_lang import Node, Program
from nmn_lang.compiler.lowering import lower
from nmn_lang.syntax.tree import rewritten

Dialog = tuple[Round, ...]  # each round has either a question to parse, or a program to run
_SEVERAL_THINGS = 3  # a question that is asked of so many is taken to be asked of any
_MOST_QUESTIONS, _MOST_ANSWERS = 2_000, 100  # that have own answers; and of one question


def as_asked(record: Record) -> Dialog:
    """As `nmn ask` would hold it. The generator writes no plug-in's module, so that is given."""
    return tuple(
        _written(r) if r.question is None or plugins_in(r.program) else _asked(r)
        for r in record.rounds
    )


def to_run(record: Record, idle: tuple[str, ...]) -> list[Dialog]:
    """A dialog on its own programs; and again as asked, if the parser will never write them."""
    written = tuple(_asked(r) if r.program is None else _written(r) for r in record.rounds)
    given = _translated([record])
    is_learned = all(plugins_in(program) or _example(q, program, idle) for q, program in given)
    return [written] if is_learned else [written, as_asked(record)]


def _written(round_: Round) -> Round:
    return replace(round_, question=None)


def _asked(round_: Round) -> Round:
    return replace(round_, program=None)


def generator_examples(
    records: Iterable[Record], idle: tuple[str, ...]
) -> tuple[list[Example], int]:
    """The questions whose programs the generator can learn, and how many have programs at all."""
    found = [_example(question, program, idle) for question, program in _translated(records)]
    return list(filter(None, found)), len(found)


def idle_words(records: Iterable[Record], least_count: int) -> list[str]:
    """Groups of words that programs do without: "tally up", in "tally up the dogs".

    Words that modules read or stand for, or that name things, were more likely lost by mistake.
    """
    unread, read = Counter[frozenset[str]](), set(programs.LOGIC_WORDS)
    for question, program in _translated(records):
        read.update(w for node in Program([program]).nodes() for w in split(node.text or ""))
        if program.module != "Describe" and (example := _aligned(question, program)):
            unread[frozenset(programs.left_out(_calls(example), example.words))] += 1
    return sorted(
        " ".join(sorted(group))
        for group, count in unread.items()
        if count >= least_count and group - read
        if not any(nouns.is_listed(nouns.phrase(word)) for word in group)
    )


def _translated(records: Iterable[Record]) -> Iterator[tuple[str, Node]]:
    rounds = (round_ for record in records for round_ in record.rounds)
    return ((r.question, r.program) for r in rounds if r.question and r.program is not None)


@lru_cache(maxsize=65_536)
def _example(question: str, program: Node, idle: tuple[str, ...]) -> Example | None:
    """None also if the parser would put another program in the place of this one."""
    if (example := _aligned(question, program)) is None:
        return None
    calls = _calls(example)
    sought = {nouns.phrase(text) for signature, text in calls if signature.name == "Exclude"}
    built = programs.build(calls, example.words, sought, idle)
    return example if programs.follows(built, calls) else None


def _aligned(question: str, program: Node) -> Example | None:
    """None if the generator lacks one of the modules, or if a text is not in the question."""
    if any(node.signature not in MODULES for node in Program([program]).nodes()):
        return None
    worded = rewritten(program, lambda _, node: (node.module, _as_worded(node, split(question))))
    return examples.with_program(question, worded)


def _calls(example: Example) -> programs.Tokens:
    pairs = zip(example.tokens, example.spans, strict=True)
    return [(MODULES[token], " ".join(example.words[start:end])) for token, (start, end) in pairs]


def _as_worded(node: Node, words: Sequence[str]) -> str | None:
    """A module's text as its question has it: `Find[dog]` reads "dogs", `Most[large]` "biggest"."""
    if node.text is None or examples.span_of(node.text, words):
        return node.text
    length = len(split(node.text))
    runs = (" ".join(words[start : start + length]) for start in range(len(words)))
    meaning = programs.extreme_of if node.module == "Most" else nouns.phrase
    return next((run for run in runs if meaning(run) == meaning(node.text)), node.text)


def own_answers(
    records: Iterable[Record], known: WordLists, recipe: TrainingConfig
) -> dict[str, tuple[str, ...]]:
    """The `known` table of `OwnAnswers`, with the data's commonest questions and answers added."""
    dialogs = (dialog for record in records for dialog in to_run(record, known.idle))
    given = [pair for dialog in dialogs for pair in _described(dialog)]
    counts = Counter(answer for _, answer in given).most_common(recipe.answers)
    kept = {answer for answer, count in counts if count >= recipe.least_count}
    wordings, by_question = defaultdict[str, set[str]](set), defaultdict[str, Counter[str]](Counter)
    general = {question: in_general(question) for question, _ in given}
    for question, form in general.items():
        wordings[form].add(question)
    for question, answer in given:
        names_a_thing = any(nouns.is_listed(nouns.phrase(word)) for word in split(question))
        is_general = not names_a_thing or len(wordings[general[question]]) >= _SEVERAL_THINGS
        if answer in kept:
            by_question[general[question] if is_general else question][answer] += 1
    table = dict(known.own_answers)
    for question in sorted(by_question, key=lambda q: -by_question[q].total())[:_MOST_QUESTIONS]:
        new = (answer for answer, _ in by_question[question].most_common(_MOST_ANSWERS))
        table[question] = tuple(dict.fromkeys([*table.get(question, ()), *new]))
    return table


def _described(dialog: Dialog) -> Iterator[tuple[str, str]]:
    """Each answer that only a Describe can give, after the question that the Describe asks."""
    fixed = PhotoVocabulary().answers
    for round_ in dialog:
        if not round_.answer or (answer := as_said(round_.answer)) in fixed:
            continue
        if round_.program is None:
            yield phrases.question_about(round_.question or "", phrases.Phrase()), answer
        elif round_.program.module == "Describe":
            dag = lower(Program([round_.program]))
            last = dag.steps[dag.turns[0].step]
            subject = Discourse(dag, lambda _: ()).phrase(last.inputs[0])
            yield phrases.question_about(last.text or "", subject), answer
