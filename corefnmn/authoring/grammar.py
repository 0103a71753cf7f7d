"""`nmn modules --grammar`: a grammar for constrained decoding, of programs that one model runs.

A context-free grammar can hold all that the checker asks, if its rules say what the checker keeps:

- Types: there are rules for each type.
- The pool: the first round has rules of its own, with no Refer, and always reads a map.
- Size: each rule has a depth. A module's first input gets one less, and its later inputs get half,
  so that a statement can be deep while its size grows slowly.

It has no `let`, since no such grammar can remember names.
"""

from collections.abc import Collection
from string import ascii_lowercase, digits

from corefnmn.authoring.dialect import Dialect
from corefnmn.authoring.gbnf import (
    Pattern,
    Rules,
    as_module,
    at_most,
    choice,
    literal,
    one_of,
    optional,
    sequence,
)
from corefnmn.text.lexicon import text_module
from nmn_lang.errors import NmnError
from nmn_lang.signatures import COMPARISONS, TYPES, Signature, Type, lookup
from nmn_lang.syntax import limits
from nmn_lang.syntax.printers import spelled

MAX_ROUNDS = 10
MAX_DEPTH = 14  # or less, if plug-ins of many inputs would let a program pass the language's limits
_MAX_WORDS, _MAX_LETTERS = 8, 15  # of a free text; and of a word, once it differs from barred ones


def as_gbnf(dialect: Dialect) -> str:
    """The grammar of dialogs in infix, a round a line. Every sentence of it passes `check`."""
    for depth in range(MAX_DEPTH, 0, -1):
        rules = Rules()
        root = _dialog(dialect, rules, depth)
        if root is None:
            break
        if root.most_modules <= limits.MAX_MODULES and root.most_bytes <= limits.MAX_SOURCE_BYTES:
            return rules.as_gbnf(root)
    raise NmnError(f"the modules of the model {dialect.name} make no round within the limits")


def _dialog(dialect: Dialect, rules: Rules, depth: int) -> Pattern | None:
    words = _Words(dialect, rules)
    first = _Expressions([f for f in dialect.forms if not f.reads_pool], words, rules, "first-")
    later = _Expressions(dialect.forms, words, rules, "")
    # A plug-in that gives a context from no input fills no pool, so no Refer may rest on it.
    mapless = choice(*(words.call(f) for f in dialect.forms if _is_constant(f)))
    following = at_most(MAX_ROUNDS - 1, sequence("\n", choice(later.round(depth), mapless)))
    rounds = choice(sequence(first.round(depth), following), mapless)
    return sequence(rounds, optional(literal("\n")))


def _is_constant(form: Signature) -> bool:
    return form.arity == 0 and form.type != "attention"


class _Words:
    """The rules for single words: a module with its text, and a numeral."""

    def __init__(self, dialect: Dialect, rules: Rules) -> None:
        self._dialect, self._rules = dialect, rules
        self._calls: dict[str, Pattern | None] = {}
        self.numeral = None
        if (zero := lookup("0")) and dialect.runs(zero):
            positive = sequence(one_of(digits[1:]), at_most(2, one_of(digits)))
            self.numeral = rules.add("numeral", as_module(choice(literal("0"), positive)))

    def call(self, form: Signature) -> Pattern | None:
        """A module's name and text, without its inputs."""
        if form.name not in self._calls:
            call: Pattern | None = literal(form.name)
            if form.reads_text:
                call = sequence(f"{form.name}[", self._text(form.name), "]")
            self._calls[form.name] = as_module(call)
        return self._calls[form.name]

    def _text(self, module: str) -> Pattern | None:
        listed = self._dialect.words(module)
        name = text_module(module).lower()
        free = None
        if self._dialect.reads_any_text(module):
            barred = self._dialect.vocabulary.barred_words(module) or ()
            word = self._rules.add(f"word-{name}", self._word(barred))
            free = sequence(word, at_most(_MAX_WORDS - 1, sequence(" ", word)))
            listed = [text for text in listed if not {*text} <= {*ascii_lowercase, " "}]
        texts = (literal(spelled("", text)[1:-1]) for text in listed)
        return self._rules.add(f"text-{name}", choice(free, *texts))

    def _word(self, barred: Collection[str]) -> Pattern | None:
        """Any letters but those of a barred word. It follows them as a trie, until it leaves it."""
        firsts = sorted({word[:1] for word in barred} & {*ascii_lowercase})
        letter = one_of(ascii_lowercase)
        ending = self._rules.add("letters", sequence(at_most(_MAX_LETTERS, letter)))
        options = [sequence(one_of({*ascii_lowercase} - {*firsts}), ending)]
        for first in firsts:
            rests = {word[1:] for word in barred if word.startswith(first)}
            rest = self._word(rests)
            options.append(sequence(first, rest if "" in rests else optional(rest)))
        return choice(*options)


class _Expressions:
    """The rules for expressions that are made of these forms, by type and depth."""

    def __init__(self, forms: list[Signature], words: _Words, rules: Rules, prefix: str) -> None:
        self._forms, self._words, self._rules, self._prefix = forms, words, rules, prefix
        self._expressions: dict[tuple[Type, int], Pattern | None] = {}

    def round(self, depth: int) -> Pattern | None:
        contexts = (self._expression(type_, depth) for type_ in TYPES if type_ != "attention")
        return self._rules.add(f"{self._prefix}round", choice(*contexts))

    def _expression(self, type_: Type, depth: int) -> Pattern | None:
        """An operand, and then perhaps `&` or `|` and more. It reads at least one map."""
        if depth < 0:
            return None
        if (type_, depth) not in self._expressions:
            negation = optional(self._operators(type_, "~"))
            simple = sequence(self._leaf(type_), self._joined(type_, depth - 1))
            nested = sequence(self._nested(type_, depth), self._joined(type_, depth // 2))
            options = [sequence(negation, choice(simple, nested))]
            if type_ == "truth" and depth:
                options.append(sequence(self._comparison(depth), self._joined(type_, depth // 2)))
            name = f"{self._prefix}{type_}-{depth}"
            self._expressions[type_, depth] = self._rules.add(name, choice(*options))
        return self._expressions[type_, depth]

    def _leaf(self, type_: Type) -> Pattern | None:
        if type_ != "attention":
            return None
        calls = (self._words.call(f) for f in self._forms if f.type == type_ and not f.arity)
        return self._rules.add(f"{self._prefix}leaf", choice(*calls))

    def _nested(self, type_: Type, depth: int) -> Pattern | None:
        """An operand with parentheses: a module with its inputs, or a group."""
        group = self._operators(type_, "&", "|") and self._expression(type_, depth - 1)
        return choice(self._call(type_, depth), sequence("(", group, ")"))

    def _call(self, type_: Type, depth: int) -> Pattern | None:
        """A module with its inputs. Modules that take the same types share them."""
        by_inputs: dict[tuple[Type, ...], list[Pattern | None]] = {}
        for form in self._forms:
            if depth and form.type == type_ and form.arity and not form.operator:
                by_inputs.setdefault(tuple(form.inputs), []).append(self._words.call(form))
        calls = []
        for inputs, modules in by_inputs.items():
            module = self._rules.add("-".join([type_, "from", *inputs]), choice(*modules))
            calls.append(sequence(module, "(", self._inputs(inputs, type_, depth), ")"))
        return choice(*calls)

    def _inputs(self, inputs: tuple[Type, ...], type_: Type, depth: int) -> Pattern | None:
        """The inputs of a module of that type. Those of a context include one that reads a map."""
        with_map = next((i for i, taken in enumerate(inputs) if taken != "number"), 0)
        parts: list[Pattern | str | None] = []
        for place, taken in enumerate(inputs):
            operand = self._expression(taken, depth // 2 if place else depth - 1)
            if place != with_map or type_ == "attention":
                operand = choice(operand, self._constant(taken))
            parts += [", " if place else "", operand]
        return sequence(*parts)

    def _comparison(self, depth: int) -> Pattern | None:
        options = []
        for type_ in TYPES:
            forms = [f for f in self._forms if f.operator in COMPARISONS and f.inputs[0] == type_]
            operator = choice(*(literal(f" {form.operator} ", modules=1) for form in forms))
            if operator:
                right = choice(self._call(type_, depth // 2), self._constant(type_))
                options.append(sequence(self._call(type_, depth - 1), operator, right))
        return choice(*options)

    def _joined(self, type_: Type, depth: int) -> Pattern | str:
        """Nothing, or `&` or `|` and the rest of an expression."""
        operator = self._operators(type_, "&", "|")
        if operator is None or depth < 1:
            return ""
        rest = choice(self._expression(type_, depth), self._constant(type_))
        return optional(sequence(self._rules.add("and-or", operator), rest))

    def _operators(self, type_: Type, *operators: str) -> Pattern | None:
        """Those of `~`, `&` and `|` that the model runs on this type."""
        forms = (f for f in self._forms if f.operator in operators and f.type == type_)
        spellings = (f" {f.operator} " if f.arity == 2 else f"{f.operator}" for f in forms)
        return choice(*(literal(spelling, modules=1) for spelling in spellings))

    def _constant(self, type_: Type) -> Pattern | None:
        """A context that reads no map. Alone, a numeral would let a model guess the answer."""
        calls = (self._words.call(f) for f in self._forms if f.type == type_ and _is_constant(f))
        return choice(self._words.numeral if type_ == "number" else None, *calls)
