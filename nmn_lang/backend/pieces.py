"""Lowers all the statements of a batch at once, each by itself, for `join.link` to chain.

It does what `compiler.lowering` does, to statements that use no name. But Python only lists the
nodes, and the rest is array operations, so a program that was never seen costs no more than one
that was. The tests hold the two to the same tables.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from nmn_lang.backend.arrays import (
    NONE,
    Index,
    at,
    first_equal,
    order_of,
    propagated,
    split_by,
    starts,
)
from nmn_lang.backend.join import Stacked
from nmn_lang.backend.merging import first_equal_steps
from nmn_lang.backend.table import Argument
from nmn_lang.errors import NmnError, shortened
from nmn_lang.signatures import BUILT_IN, TYPES, Signature
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Caption, Let, Name, Node, Statement, postorder, value_of

Mask = NDArray[np.bool_]
_NO_TEXT = 0  # the number of the text None
_FIND, _NOT, _AND, _OR = (BUILT_IN[name] for name in ("Find", "Not", "And", "Or"))


class Pieces(NamedTuple):
    """A table for each statement. The open arguments are the last, in the order of their steps."""

    tables: Stacked
    statement: Index  # [open arguments] the statement that each is of
    token: Index  # [open arguments] and its place in that statement's RPN


def lower_apart(
    statements: Sequence[Statement], is_open: Mask | None = None, *, every_entry: bool = True
) -> Pieces:
    """Lower rounds and captions. What is none, or is ill-typed, raises a plain `NmnError`.

    A statement that `is_open` loses its texts, and each call that reads one gets an open argument.
    Without `every_entry`, the pool is left empty if none of the statements has a Refer.
    """
    forest = _Forest(statements)
    if is_open is not None:
        forest.drop_texts(is_open)
    forest.rewrite_excludes()
    with_pool = every_entry or forest.reads_pool()
    if with_pool:  # a key counts a repeated text once; otherwise merging costs more than it saves
        forest.merge_equal_steps()
    forest.select_forms()
    is_misplaced = forest.is_round != forest.is_context()[forest.root]
    for place in [*np.flatnonzero(is_misplaced), *forest.ill_typed()]:
        raise _not_linkable(statements[place])
    return forest.tabulate(with_pool)


def _not_linkable(statement: Statement) -> NmnError:
    return NmnError(f"{shortened(infix(statement))} is neither a round nor a caption")


def _array(numbers: list[int]) -> Index:
    return np.fromiter(numbers, np.int64, len(numbers))


class _Forest:
    """The statements' steps as parallel arrays, statement after statement, inputs first."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        roots = list(map(value_of, statements))
        nodes = cast(list[Node], list(postorder(*roots)))
        size = _array([node.size for node in nodes])
        if not size.all():
            name = next(node.name for node in postorder(*roots) if isinstance(node, Name))
            raise NmnError(f"the name {name} has no meaning in a statement by itself")
        kinds = list(map(type, statements))
        if Let in kinds:
            raise _not_linkable(statements[kinds.index(Let)])
        self.is_round = np.array([kind is not Caption for kind in kinds])

        # Each step's signature and text, as a number. These two give out the numbers, in order.
        self._modules = defaultdict[Signature, int](count().__next__)
        self._texts = defaultdict[str | None, int](count(1).__next__, {None: _NO_TEXT})
        by_id, texts = defaultdict[int, int](count().__next__), self._texts
        alike = _array([by_id[id(node.signature)] for node in nodes])  # a signature hashes slowly
        examples = np.empty(len(by_id), np.int64)
        examples[alike] = np.arange(len(nodes))
        self.module = _array([self._modules[nodes[i].signature] for i in examples.tolist()])[alike]
        text = _array([texts[node.text] for node in nodes])
        self.text = np.where(text == _NO_TEXT, self._trait(lambda s: texts[s.default_text]), text)

        lengths = _array([root.size for root in roots])
        self.root = np.cumsum(lengths) - 1
        self.statement = np.arange(len(roots)).repeat(lengths)
        self.token = np.arange(len(nodes)) - starts(lengths).repeat(lengths)
        # In RPN, a node's last input stands just before it, and the next before all of that one.
        arity, last = self._trait(lambda s: s.arity), np.arange(len(nodes)) - 1
        self.inputs = np.full((max(2, arity.max()), len(nodes)), NONE)  # [place, steps]
        for place in reversed(range(len(self.inputs))):
            self.inputs[place] = np.where(arity > place, last, NONE)
            last -= size[last] * (arity > place)

    def is_context(self) -> Mask:
        return self._trait(lambda s: s.output == "context")

    def reads_pool(self) -> bool:
        return any(signature.reads_pool for signature in self._modules)

    def drop_texts(self, is_open: Mask) -> None:
        """Of the statements that `is_open` marks."""
        self.text[is_open[self.statement]] = _NO_TEXT

    def rewrite_excludes(self) -> None:
        """Exclude[t](a) = Find[t] & ~a."""
        is_exclude = self._trait(lambda s: s.name == "Exclude")
        if not is_exclude.any():
            return
        copies = 1 + 2 * is_exclude
        moved = np.cumsum(copies) - 1
        self._take(np.arange(len(copies)).repeat(copies), moved)
        both = moved[is_exclude]
        find, negation = both - 2, both - 1
        self.module[find], self.inputs[0, find] = self._modules[_FIND], NONE
        self.module[negation], self.text[negation] = self._modules[_NOT], _NO_TEXT
        self.module[both], self.text[both] = self._modules[_AND], _NO_TEXT
        self.inputs[:2, both] = find, negation

    def merge_equal_steps(self) -> None:
        """Within each statement."""
        call = self.statement * len(self._modules) * len(self._texts) + self._argument()
        same = first_equal_steps(call, self.inputs, self._is_open())
        is_first = same == np.arange(len(same))
        if not is_first.all():
            self._take(np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[same])

    def select_forms(self) -> None:
        """Give each module with overloads the form that its inputs' types select.

        A step starts in its first form, and chooses again whenever an input's type has changed.
        """
        if not self._is_nested():
            return
        written, signatures = self.module.copy(), list(self._modules)
        overloaded = np.flatnonzero(self._trait(lambda s: bool(s.overloads)))
        inputs = self.inputs.take(overloaded, 1)
        rows, types = overloaded, self._trait(lambda s: TYPES.index(s.type))
        while len(rows):
            given = at(types, self.inputs.take(rows, 1), 0)
            first = first_equal(written[rows], *given)
            for place in np.flatnonzero(first == np.arange(len(rows))).tolist():
                signature = signatures[written[rows[place]]]
                forms = signature.forms_for([TYPES[t] for t in given[: signature.arity, place]])
                self.module[rows[place]] = self._modules[forms[0] if forms else signature]
            self.module[rows] = self.module[rows[first]]
            before, types = types, self._trait(lambda s: TYPES.index(s.type))
            rows = overloaded[at(types != before, inputs, False).any(0)]

    def ill_typed(self) -> Index:
        """The statements in which a module has an input of a type that it does not take."""
        if not self._is_nested():
            return self.root[:0]
        wanted = np.full((len(self.inputs), len(self._modules)), NONE, np.int8)
        for signature, module in self._modules.items():
            wanted[: signature.arity, module] = list(map(TYPES.index, signature.inputs))
        given = at(self._trait(lambda s: TYPES.index(s.type)), self.inputs, NONE)
        return self.statement.compress((given != wanted.take(self.module, 1)).any(0))

    def tabulate(self, with_pool: bool) -> Pieces:
        """Work out each statement's subject and entries, and number its steps from 0."""
        subject = self._subjects() if with_pool else np.full_like(self.root, NONE)
        statement, statements = self.statement, len(self.root)
        has_subject = subject != NONE
        finds = np.flatnonzero(self._trait(lambda s: with_pool and s is _FIND))
        texts = np.flatnonzero(self._trait(lambda s: with_pool and s.text != "none"))
        texts = texts[has_subject[statement[texts]]]

        # A statement's entries are its Finds, and then its subject, which mentions all its texts.
        entry_step = np.concatenate([finds, subject[has_subject]])
        by_statement = order_of(statement[entry_step])
        entry_step, is_subject = entry_step[by_statement], by_statement >= len(finds)
        entries = np.bincount(statement[entry_step], minlength=statements)
        entry_of_find = np.flatnonzero(~is_subject) - starts(entries)[statement[finds]]
        mentioned = np.concatenate([finds, texts])
        by_statement = order_of(statement[mentioned])
        mentioned = mentioned[by_statement]
        mention_entry = np.concatenate([entry_of_find, entries[statement[texts]] - 1])[by_statement]

        steps = np.bincount(statement, minlength=statements)
        own = np.arange(len(statement)) - starts(steps)[statement]  # each step's new number
        inputs, arity = self.inputs.T.ravel(), self._trait(lambda s: s.arity)
        inputs = inputs[np.flatnonzero(inputs != NONE)]
        input_counts = np.bincount(statement[inputs], minlength=statements)
        first_input = starts(arity) - starts(input_counts)[statement]
        arguments, argument, opened = self._used_arguments()
        parts = (  # `link` fills in the rounds and the pools' sizes
            np.stack([argument, first_input, 0 * own, 0 * own], 1),
            own[inputs],
            np.stack([0 * entry_step, own[entry_step], is_subject], 1),
            np.stack([mention_entry, own[mentioned]], 1),
            own[self.root[self.is_round]],
        )
        mentions = np.bincount(statement[mentioned], minlength=statements)
        lengths = steps, input_counts, entries, mentions, self.is_round.astype(np.int64)
        return Pieces(Stacked(arguments, parts, lengths), statement[opened], self.token[opened])

    def _subjects(self) -> Index:
        """Each statement's subject: the union of the maps that its contexts read, in Or steps."""
        is_round = self.is_round
        subjects: Index = np.where(is_round, self.inputs[0, self.root], self.root)
        if not self._is_nested():
            return subjects
        is_context, steps = self.is_context(), len(self.module)
        is_or = self.module == self._modules[_OR]
        pairs = zip(*self.inputs[:2, is_or].tolist(), strict=True)
        unions = dict(zip(pairs, np.flatnonzero(is_or).tolist(), strict=True))  # by their inputs
        written, owners = len(unions), dict[int, int]()

        subject = np.full(steps, NONE)
        for rows in self._levels_above(is_context):
            inputs = self.inputs[:, rows]
            is_read = ~at(is_context, inputs, True) & is_context[rows]
            first_map = inputs[is_read.argmax(0), np.arange(len(rows))]
            parts = [np.where(is_read.any(0), first_map, NONE), *at(subject, inputs, NONE)]
            union = parts[0]
            for place, part in enumerate(parts[1:], 1):
                both = (union != NONE) & (part != NONE) & (part != parts[:place]).all(0)
                pairs = zip(union[both].tolist(), part[both].tolist(), strict=True)
                made = [unions.setdefault(pair, steps + len(unions) - written) for pair in pairs]
                owners.update(zip(made, self.statement[rows[both]].tolist(), strict=True))
                union = np.where(union == NONE, part, union)
                union[both] = made
            subject[rows] = np.where(is_round[self.statement[rows]], union, NONE)

        subjects = np.where(is_round, subject[self.root], self.root)
        if new := list(unions)[written:]:
            owner = [owners[steps + place] for place in range(len(new))]
            subjects = at(self._add_ors(np.array(new).T, np.array(owner)), subjects, NONE)
        return subjects

    def _levels_above(self, is_marked: Mask) -> list[Index]:
        """The marked steps and all that depend on them, in groups, inputs first."""
        place, reader = np.nonzero(self.inputs != NONE)
        source = self.inputs[place, reader]
        is_above = propagated(is_marked.astype(np.int64), source, reader) > 0
        inner, rows = is_above[source], np.flatnonzero(is_above)
        level = propagated(np.zeros(len(is_above), np.int64), source[inner], reader[inner], gain=1)
        return [group for _, group in split_by(rows, level[rows])]

    def _add_ors(self, pairs: Index, statement: Index) -> Index:
        """Put an Or of each pair at the end of its statement. Returns where all steps now stand."""
        inputs = np.full((len(self.inputs), len(statement)), NONE)
        inputs[:2] = pairs
        self.inputs = np.concatenate([self.inputs, inputs], 1)
        self.module = np.append(self.module, np.full_like(statement, self._modules[_OR]))
        self.text = np.append(self.text, np.full_like(statement, _NO_TEXT))
        self.token = np.append(self.token, 0 * statement)
        self.statement = np.append(self.statement, statement)
        order = order_of(self.statement)
        moved = np.empty_like(order)
        moved[order] = np.arange(len(order))
        self._take(order, moved)
        return moved

    def _used_arguments(self) -> tuple[tuple[Argument, ...], Index, Index]:
        """The batch's arguments, each step's place among them, and the steps with open ones."""
        argument, is_open = self._argument(), self._is_open()
        is_used = np.bincount(argument[~is_open], minlength=argument.max() + 1) > 0
        place, opened = (np.cumsum(is_used) - 1)[argument], np.flatnonzero(is_open)
        place[opened] = is_used.sum() + np.arange(len(opened))
        used = np.concatenate([np.flatnonzero(is_used), argument[opened]]).tolist()
        signatures, texts = list(self._modules), list(self._texts)
        made = {
            number: Argument(signatures[number // len(texts)], texts[number % len(texts)])
            for number in set(used)
        }
        return tuple(map(made.__getitem__, used)), place, opened

    def _argument(self) -> Index:
        """A number for each step, which is the same for those with one module and text."""
        return self.module * len(self._texts) + self.text

    def _is_open(self) -> Mask:
        """As `Argument.is_open`."""
        is_open: Mask = self._trait(lambda s: s.reads_text) & (self.text == _NO_TEXT)
        return is_open

    def _is_nested(self) -> bool:
        """Whether any step takes a context."""
        takes_context = any(signature.takes_context for signature in self._modules)
        return takes_context or bool(at(self.is_context(), self.inputs, False).any())

    def _trait(self, of_signature: Callable[[Signature], int]) -> NDArray[Any]:
        """A value for each step, from one for each distinct signature."""
        return np.array(list(map(of_signature, self._modules))).take(self.module)

    def _take(self, steps: Index, moved: Index) -> None:
        """Keep these steps, in this order. `moved` says what each old one has become."""
        self.module, self.text, self.token = self.module[steps], self.text[steps], self.token[steps]
        self.inputs = at(moved, self.inputs.take(steps, 1), NONE)
        self.statement, self.root = self.statement[steps], moved[self.root]
