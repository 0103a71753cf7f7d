"""The vocabulary that a data set's programs, questions and answers call for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from corefnmn.datasets.jsonl.marks import Thing
from corefnmn.datasets.jsonl.records import Round
from corefnmn.text.answers import AnswerSpellings
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.digits import count_words
from corefnmn.text.lexicon import UNKNOWN, Lexicon, joined, split, text_module
from corefnmn.text.vocabulary import plain_words
from nmn_lang.compiler.checker import forms_used
from nmn_lang.signatures import registered
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

Text = tuple[str, str]  # a module that reads text, and a word of the vocabulary
QuestionCounts = Counter[tuple[str, Node]]  # how often each question has each program

_LEAST_ROUNDS = 5  # before another word of the questions is taken to stand for a text
_LEAST_SHARE = 0.95  # of the rounds with that word, which must have the text


def vocabulary(
    rounds: Sequence[Round], cells: int, things: Iterable[Thing] = ()
) -> ClosedVocabulary:
    """Build the vocabulary of these rounds and objects, with counts from 0 to `cells`."""
    phrases: dict[str, dict[str, str]] = defaultdict(dict)
    for program in dict.fromkeys(r.program for r in rounds if r.program is not None):
        for module, text in texts(program):
            phrases[module][text] = text
    said = {round_.answer for round_ in rounds if round_.answer}
    for thing in things:
        said.update(thing.attributes.values())
        for module, text in texts_of(thing):
            phrases[module][text] = text
    counts = count_words(cells)
    spellings = AnswerSpellings(["yes", "no", *counts, *sorted(said)])
    answers = tuple(dict.fromkeys(["yes", "no", *counts, *sorted(map(spellings.preferred, said))]))
    words = tuple(dict.fromkeys([*answers, *(t for taken in phrases.values() for t in taken)]))
    asked = questions(rounds)
    lexicon = _lexicon(asked, answers) if asked else None
    return ClosedVocabulary(
        words=words,
        answers=answers,
        counts=counts,
        phrases=dict(phrases),
        fillers=(),
        spellings={},
        suggestions={},
        lexicon=lexicon,
    )


def questions(rounds: Sequence[Round]) -> QuestionCounts:
    """Count each pair of a question and its program."""
    return Counter((r.question, r.program) for r in rounds if r.question and r.program is not None)


@lru_cache(maxsize=65536)
def texts(program: Node) -> tuple[Text, ...]:
    """The program's text arguments, each with the module that reads it."""
    nodes = (node for node in Program([program]).nodes() if node.signature.reads_text)
    return tuple(_text(node.module, node.argument or "") for node in nodes)


def _text(module: str, argument: str) -> Text:
    return text_module(module), " ".join(plain_words(argument))


def texts_of(thing: Thing) -> Iterator[Text]:
    """The texts that an object teaches."""
    yield from (("Find", label) for label in thing.labels)
    yield from (("Describe", name) for name in thing.attributes)
    yield from (("Relocate", name) for name in thing.relations)


def found(asked: QuestionCounts, lexicon: Lexicon) -> tuple[int, int, Counter[Text]]:
    """Measure how well the lexicon explains the programs' text arguments.

    Returns how many of them some word of their question means, their total, and a count of the
    others.
    """
    total, missed = 0, Counter[Text]()
    for (question, program), count in asked.items():
        words = lexicon.spelled(question)
        for module, text in texts(program):
            total += count
            if text not in map(lexicon.senses_for(module).get, words):
                missed[module, text] += count
    return total - missed.total(), total, missed


def _lexicon(asked: QuestionCounts, answers: tuple[str, ...]) -> Lexicon:
    """Build the questions' lexicon. A text is meant by its words as one compound, or its plural."""
    forms = [
        (module, " ".join(split(text)) + ending, text)
        for module, text in dict.fromkeys(t for _, program in asked for t in texts(program))
        for ending in ("", "s", "es")
    ]
    forms.sort(key=lambda form: len(form[1]) - len(form[2]))  # a word itself beats a plural
    compounds = tuple(dict.fromkeys(form for _, form, _ in forms if " " in form))
    lexicon = Lexicon(
        modules=_tokens(asked),
        words=(UNKNOWN,),
        spellings={},
        senses={},
        idle=(),
        cues={},
        compounds=compounds,
    )
    seen = {word for question, _ in asked for word in lexicon.spelled(question)}
    senses: dict[str, dict[str, str]] = defaultdict(dict)
    for module, form, text in forms:
        if lexicon.spell(form) in seen:
            senses[module].setdefault(lexicon.spell(form), text)
    words = tuple(dict.fromkeys([UNKNOWN, *answers, *sorted(seen)]))  # a memory reads answers too
    lexicon = replace(lexicon, words=words, senses=dict(senses))
    for word, (module, text) in _stand_ins(asked, lexicon, _single_words):
        lexicon.senses.setdefault(module, {}).setdefault(word, text)
    for pair, (module, text) in _stand_ins(asked, lexicon, _unused_pairs):
        lexicon.senses.setdefault(module, {}).setdefault(joined(pair), text)
        words = tuple(dict.fromkeys([*words, joined(pair)]))
        compounds = (*compounds, pair)
    lexicon = replace(lexicon, words=words, compounds=compounds)
    return replace(lexicon, idle=_idle(asked, lexicon))


def _tokens(asked: QuestionCounts) -> tuple[str, ...]:
    """The modules and the numbers that a generator needs to write these programs."""
    forms = {form for _, program in asked for _, form in forms_used(Program([program]))}
    used = {form.name for form in forms}
    if any(":" in form.network for form in forms):  # its masks then let And and Or take truths
        used.add("Equal")
    named = [signature.name for signature in registered() if signature.name in used]
    return *named, *sorted(filter(str.isdecimal, used), key=int)


def _single_words(question: str, program: Node, lexicon: Lexicon) -> list[str]:
    return lexicon.spelled(question)


def _unused_pairs(question: str, program: Node, lexicon: Lexicon) -> list[str]:
    """The neighbouring words of which neither gives the program a text."""
    words = lexicon.split(question)
    used = {w for w in words for m, t in texts(program) if lexicon.sense(m, lexicon.spell(w)) == t}
    return [" ".join(pair) for pair in pairwise(words) if used.isdisjoint(pair)]


def _stand_ins(
    asked: QuestionCounts, lexicon: Lexicon, candidates: Callable[[str, Node, Lexicon], list[str]]
) -> Iterator[tuple[str, Text]]:
    """Candidates that nearly always come with a text that is not in their question.

    Such are "crimson" for red, and "how big" for size.
    """
    rounds, together = Counter[str](), Counter[tuple[str, Text]]()
    lacking: dict[Text, list[tuple[list[str], int]]] = defaultdict(list)
    missed = found(asked, lexicon)[2]
    for (question, program), count in asked.items() if missed else ():
        words = list(dict.fromkeys(candidates(question, program, lexicon)))
        rounds.update(dict.fromkeys(words, count))
        for module, text in (
            wanted for wanted in dict.fromkeys(texts(program)) if wanted in missed
        ):
            together.update({(word, (module, text)): count for word in words})
            if text not in map(lexicon.senses_for(module).get, lexicon.spelled(question)):
                lacking[module, text].append((words, count))
    for wanted, cases in lacking.items():
        while cases:
            covered = Counter[str]()
            for words, count in cases:
                sure = (w for w in words if together[w, wanted] >= _LEAST_SHARE * rounds[w])
                covered.update({w: count for w in sure if not lexicon.sense(wanted[0], w)})
            if max(covered.values(), default=0) < _LEAST_ROUNDS:
                break
            best = max(covered, key=lambda word: (covered[word], len(word)))
            yield best, wanted
            cases = [case for case in cases if best not in case[0]]


def _idle(asked: QuestionCounts, lexicon: Lexicon) -> tuple[str, ...]:
    """The words that can mean a text argument, but that some question's program does not use."""
    idle: dict[str, None] = {}
    for question, program in asked:
        used = set(texts(program))
        for word in lexicon.spelled(question):
            meant = {(m, senses[word]) for m, senses in lexicon.senses.items() if word in senses}
            if meant and meant.isdisjoint(used):
                idle[word] = None
    return tuple(idle)
