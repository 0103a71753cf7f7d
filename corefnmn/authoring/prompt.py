"""`nmn modules --prompt`: instructions for a language model that writes one model's programs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from corefnmn.authoring.dialect import Dialect, diagnose
from corefnmn.views.module_list import text_rule, typed_usage
from nmn_lang.errors import Source, printable
from nmn_lang.signatures import COMPARISONS, Signature, is_built_in, is_reserved
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.printers import spelled

_TASK = """\
Translate questions about an image into a program. You cannot see the image: the program will be \
run on it. Reply with the program alone, one line for each question. Do not repeat the questions.

A program is made of the modules below. A module's text stands in [ ], and its inputs in ( ). \
An attention is a set of things in the image. Each line must give an answer, and an attention is \
no answer."""
_OPERATORS = "~ binds tightest, and & binds tighter than |. Keep ~, & and | outside the brackets."
_COMPARISONS = "The right side of a comparison may be a whole number. For x >= y write ~(x < y)."
_REFER = "Refer points back to an earlier line, so it cannot stand in the first."

# A dialog's questions, and then its programs: the first that the model runs is shown.
_EXAMPLES = (
    (["Is there a {thing}?"], "Exist(Find[{find}])"),
    (["How many {other_thing}s are there?"], "Count(Find[{other}])"),
    (["What is the {attribute} of the {thing}?"], "Describe[{attribute}](Find[{find}])"),
    (
        ["How many {thing}s are {adjective}?"],
        "Count(Filter[{adjective}](Find[{find}]))",
        "Count(Find[{find}] & Find[{adjective}])",
    ),
    (["Is there a {thing} or a {other_thing}?"], "Exist(Find[{find}] | Find[{other}])"),
    (["How many things are not {other_thing}s?"], "Count(~Find[{other}])"),
    (
        ["Is there a {other_thing} {related} a {thing}?"],
        "Exist(Find[{other}] & Relocate[{relation}](Find[{find}]))",
    ),
    (
        ["Are there more {thing}s than {other_thing}s?"],
        "Count(Find[{find}]) > Count(Find[{other}])",
    ),
    (["Are there exactly two {other_thing}s?"], "Count(Find[{other}]) == 2"),
    (
        ["Is there a {thing} but no {other_thing}?"],
        "Exist(Find[{find}]) & ~Exist(Find[{other}])",
    ),
    (
        ["How many other things have the {attribute} of the leftmost {thing}?"],
        "Count(Same[{attribute}](Most[left](Find[{find}])))",
    ),
    (
        [
            "Is there a {other_thing}?",
            "What is its {attribute}?",
            "Is there another {other_thing}?",
        ],
        "Exist(Find[{other}])\nDescribe[{attribute}](Refer[it])\nExist(Exclude[{other}](Refer[it]))",
        "Exist(Find[{other}])\nDescribe[{attribute}](Refer[it])",
    ),
    (
        ["How many {thing}s are there?", "Is any of them {adjective}?"],
        "Count(Find[{find}])\nExist(Filter[{adjective}](Refer[them]))",
        "Count(Find[{find}])\nExist(Refer[them] & Find[{adjective}])",
    ),
)
# For the example of a plug-in: two values of each type.
_OPERANDS = {
    "attention": ("Find[{find}]", "Find[{other}]"),
    "truth": ("Exist(Find[{find}])", "Exist(Find[{other}])"),
    "number": ("Count(Find[{find}])", "Count(Find[{other}])"),
    "attribute": ("Describe[{attribute}](Find[{find}])", "Describe[{attribute}](Find[{other}])"),
}


class Example(NamedTuple):
    """A dialog, with a line of its program for each question."""

    questions: list[str]
    program: str

    def __str__(self) -> str:
        rounds = zip(self.questions, self.program.split("\n"), strict=True)
        return "\n".join(f"Q: {question}\n{line}" for question, line in rounds)


def as_prompt(dialect: Dialect) -> str:
    """The task, the modules with their words, and examples. Questions follow it as `Q: ...`."""
    forms, slots = dialect.forms, _slots(dialect)
    notes = {
        _OPERATORS: any(form.operator for form in forms),
        _COMPARISONS: any(form.operator in COMPARISONS for form in forms),
        _REFER: any(form.reads_pool for form in forms),
    }
    parts = [
        _TASK,
        "\n".join(line for form in forms for line in _described(form, dialect, slots)),
        "\n".join(note for note, applies in notes.items() if applies),
        "Examples:",
        *map(str, examples(dialect)),
    ]
    return "\n".join(map(printable, "\n\n".join(filter(None, parts)).split("\n")))


def examples(dialect: Dialect) -> list[Example]:
    """Dialogs in the model's own words. Each passes its check without a warning."""
    slots, found = _slots(dialect), []
    for questions, *programs in _EXAMPLES:
        written = (program.format_map(_escaped(slots)) for program in programs)
        if program := next((p for p in written if _is_sound(p, dialect)), None):
            asked = [question.format_map(slots) for question in questions]
            found.append(Example(asked[: program.count("\n") + 1], program))
    return found


def _is_sound(program: str, dialect: Dialect) -> bool:
    """Whether an example checks, and no plug-in has given one of its modules another meaning."""
    if diagnose(Source(program), dialect):
        return False
    return all(is_built_in(node.signature) for node in parse(program).nodes())


def _described(form: Signature, dialect: Dialect, slots: dict[str, str]) -> Iterator[str]:
    """The lines about one form of a module: its types, its meaning and its texts."""
    meaning = form.summary
    if form.type == "truth" and is_reserved(form.name) and form.operator:
        meaning = f"logical {form.name.lower()}"
    yield typed_usage(form) + (f": {meaning}" if meaning else "")
    if form.reads_text:
        yield f"  {text_rule(form, dialect.vocabulary)}"
    if not is_built_in(form):
        text = _word(dialect, form.name, ["dog"]) if form.reads_text else None
        inputs = ", ".join(_OPERANDS[taken][i % 2] for i, taken in enumerate(form.inputs))
        inputs = inputs.format_map(_escaped(slots))
        call = spelled(form.name, text) + (f"({inputs})" if inputs else "")
        if not diagnose(Source(call), dialect):
            yield f"  for example: {call}"


def _slots(dialect: Dialect) -> dict[str, str]:
    """Words of the model for the examples, and the English for them."""
    find = _word(dialect, "Find", ["dog", "red"])
    other = _word(dialect, "Find", ["cup", "blue"], taken=[find])
    relation = _word(dialect, "Relocate", ["left", "above"])
    return {
        "find": find,
        "other": other,
        "thing": find if find == "dog" else f"{find} thing",
        "other_thing": other if other == "cup" else f"{other} thing",
        "adjective": _word(dialect, "Find", ["small", "flat"], taken=[find, other]),
        "attribute": _word(dialect, "Describe", ["color" if find == "dog" else "background"]),
        "relation": relation,
        "related": f"to the {relation} of" if relation in ("left", "right") else relation,
    }


def _word(dialect: Dialect, module: str, wished: list[str], taken: Sequence[str] = ()) -> str:
    """The first wished word that the module knows, or else its own last. Examples check it."""
    listed = dialect.words(module)
    known = wished if dialect.reads_any_text(module) else [w for w in wished if w in listed]
    return next((word for word in [*known, *reversed(listed)] if word not in taken), wished[0])


def _escaped(slots: dict[str, str]) -> dict[str, str]:
    return {slot: spelled("", word)[1:-1] for slot, word in slots.items()}
