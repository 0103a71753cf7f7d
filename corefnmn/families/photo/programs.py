"""From the generator's tokens and spans to a program that says all that the question does."""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import or_

from corefnmn.families.photo import nouns
from corefnmn.families.photo.vocabulary import COUNTS, PhotoVocabulary
from corefnmn.parsing.labelling import words as english
from corefnmn.text.vocabulary import nearest_extreme
from nmn_lang import Describe, Find, NmnError, Node, Program, Refer, Scene
from nmn_lang.signatures import Signature
from nmn_lang.syntax.tree import pop_inputs

Tokens = Sequence[tuple[Signature, str]]  # modules in RPN, each with the words that it attends to
# What a module reads if it attends to no word. A Refer's is "them" where several are needed.
DEFAULT_TEXTS = {"Refer": ("it", "them"), "Relocate": ("with",)}
_WANT_SEVERAL = ("Count", "Most", "Filter", "And")
_PEOPLE = {"he": "man", "she": "woman"}
# Words that no module needs to read, and those that one of some modules must account for.
_CHATTER = english.FILLERS | english.set_of(
    """q question user human hi hey hello well now next and quick one more last wonder was wondering
    curious thanks thank great cool btw pls way nice haha"""
)
_IDLE = (_CHATTER - {"one", "more"}) | english.AUXILIARIES | english.SEEING
_IDLE |= english.set_of(
    """a an the any some this that these those in on at of by all total too anywhere around nearby
    find have has contain contains show shows include includes what what's how count number
    either both which who exactly just picture photo image pic photograph scene
    shot frame view isn't aren't don't can't"""
)
_ACCOUNTED_FOR_BY = {
    "Count": "many it they them",
    "Not": "only no not neither nor without with but all every everything least most",
    "Or": "or",
    "And": "with but",
    "Exclude": "other another else more",
    "Equal": "only same as different than differ color colors made",
    "Greater": "more than over several multiple",
    "Less": "fewer less than",
    "Relocate": "anything something",
}
LOGIC_WORDS = english.set_of(" ".join(_ACCOUNTED_FOR_BY.values()))


class _UnfitError(Exception):
    """The generated modules do not fit the dialog. `subject` is what they were about."""

    def __init__(self, subject: Node) -> None:
        self.subject = subject


def extreme_of(text: str) -> str | None:
    """The text of the Most that these words ask for: "the biggest" is "large"."""
    return next(filter(None, map(nearest_extreme, text.split())), None)


def build(
    calls: Tokens, words: Sequence[str], known: Collection[str] | None, idle: Collection[str] = ()
) -> Node:
    """The round that the calls make, or else a Describe of the whole question, about their subject.

    `known` has the phrases that the dialog has looked for, and is None while the pool is empty.
    `idle` has groups of words that, as fine-tuning has taught, no module needs to read together.
    """
    try:
        program = _tree(calls, known)
        if _is_readable(program) and not left_out(calls, words, idle):
            return program
        nodes = list(Program([program]).nodes())
    except _UnfitError as error:
        nodes = [error.subject]
    except NmnError:  # a module attends to no word
        nodes = []
    subjects = [node for node in nodes if node.module in ("Find", "Refer")]
    if nodes and nodes[-1].module == "Describe":
        subjects.insert(0, nodes[-2])
    return Describe(" ".join(words), next(filter(_is_readable, subjects), Scene()))


def follows(program: Node, calls: Tokens) -> bool:
    """Whether `build` has kept the calls, but for making a Find a Refer, or the like."""
    nodes = list(Program([program]).nodes())
    if [node.signature.arity for node in nodes] != [signature.arity for signature, _ in calls]:
        return False
    signature, text = calls[-1]
    return program.signature == signature and (signature.name != "Describe" or program.text == text)


def caption(things: Sequence[str]) -> Node:
    """A caption's attention: all the things that it names."""
    return reduce(or_, map(Find, dict.fromkeys(things))) if things else Scene()


def can_find(text: str) -> bool:
    return "]" not in text and "[" not in text and _is_readable(Find(text))


def _is_readable(program: Node) -> bool:
    try:
        for node in Program([program]).nodes():
            if node.signature.reads_text:
                PhotoVocabulary().read(node.module, node.argument)
    except NmnError:
        return False
    return True


def left_out(calls: Tokens, words: Sequence[str], idle: Collection[str] = ()) -> set[str]:
    """The question's words that matter, and that no module reads or stands for."""
    taught = (group for group in map(str.split, idle) if set(words).issuperset(group))
    lost = set(words) - (_CHATTER if calls[-1][0].name == "Describe" else _IDLE.union(*taught))
    for signature, text in calls:
        lost -= set(text.split() if signature.reads_text else ())
        lost -= english.set_of(_ACCOUNTED_FOR_BY.get(signature.name, ""))
        if signature.number is not None:
            lost -= {str(signature.number), COUNTS[signature.number]}
    return lost


def _tree(calls: Tokens, known: Collection[str] | None) -> Node:
    stack: list[Node] = []
    for place, (signature, words) in enumerate(calls):
        inputs = tuple(pop_inputs(stack, signature.arity))
        later = [following.name for following, _ in calls[place + 1 :]]
        stack.append(_node(signature, words, inputs, later, known))
    return stack[0]


def _node(
    signature: Signature,
    words: str,
    inputs: tuple[Node, ...],
    later: Sequence[str],
    known: Collection[str] | None,
) -> Node:
    match signature.name, inputs:
        case "Find", ():
            words = words.removesuffix("'s").removeprefix("of ").strip()
            if later == ["Describe"] and _was_sought(words, known or ()):
                return Refer(words)
            return Find("person" if words == "who" else words)
        case "Refer", ():
            if known is not None:
                return Refer(words or DEFAULT_TEXTS["Refer"][later[0] in _WANT_SEVERAL])
            person = _PEOPLE.get(nouns.pronoun(words) or "")
            return Find(person) if person else Scene()
        case "Exclude", (earlier,) if earlier.module != "Refer" or not _covers(words, known or ()):
            raise _UnfitError(Find(words))  # the pool has nothing for them to be other than
        case "Most", _:
            words = extreme_of(words) or words
        case "Relocate", _:
            words = words or DEFAULT_TEXTS["Relocate"][0]
    return Node(signature.spelling, inputs, words if signature.reads_text else None)


def _was_sought(words: str, known: Collection[str]) -> bool:
    """Whether "the dog" may stand for an earlier thing, such as a "brown dog"."""
    return any(f" {phrase}".endswith(f" {nouns.phrase(words)}") for phrase in known)


def _covers(words: str, known: Collection[str]) -> bool:
    """Whether the words name something that is known, as "animals" does a dog."""
    return any(nouns.is_a(nouns.head(phrase), nouns.head(words)) for phrase in known)
