"""Lowers all the statements of a batch at once, each by itself, for `join.link` to chain.

It does what `compiler.lowering` does, to statements that use no name. But Python only lists the
nodes, and the rest is array operations, so a program that was never seen costs no more than one
that was. The tests hold the two to the same tables.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from nmn_lang.backend.arrays import Index, first_equal, order_of, propagated, split_by, starts
from nmn_lang.backend.join import Stacked
from nmn_lang.backend.table import Argument
from nmn_lang.errors import NmnError, shortened
from nmn_lang.signatures import BUILT_IN, TYPES, Signature
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Caption, Let, Name, Node, Statement, postorder, value_of

Mask = NDArray[np.bool_]
_NONE = -1  # in the place of an input or a subject
_FIND, _NOT, _AND, _OR = (BUILT_IN[name] for name in ("Find", "Not", "And", "Or"))


class Pieces(NamedTuple):
    """A table for each statement. The open arguments are the last, in the order of their steps."""

    tables: Stacked
    statement: Index  # [open arguments] the statement that each is of
    token: Index  # [open arguments] and its place in that statement's RPN


def lower_apart(statements: Sequence[Statement], is_open: Mask | None = None) -> Pieces:
    """Lower rounds and captions that the checker has accepted.

    A statement that `is_open` loses its texts, and each call that reads one gets an open argument.
    """
    forest = _Forest(statements)
    if is_open is not None:
        forest.drop_texts(is_open)
    forest.rewrite_excludes()
    forest.merge_equal_steps()
    forest.select_forms()
    is_round = np.array([not isinstance(statement, Caption) for statement in statements])
    for place in np.flatnonzero(is_round & ~forest.is_context()[forest.root]).tolist():
        raise _not_linkable(statements[place])
    return forest.tabulate(is_round)


def _not_linkable(statement: Statement) -> NmnError:
    return NmnError(f"{shortened(infix(statement))} is neither a round nor a caption")


def _at(values: NDArray[Any], places: Index, none: int) -> NDArray[Any]:
    """`values[places]`, with `none` where a place is `_NONE`."""
    return np.append(values, values.dtype.type(none))[places]


class _Forest:
    """The statements' steps as parallel arrays, statement after statement, inputs first."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        roots = list(map(value_of, statements))
        nodes = cast(list[Node], list(postorder(*roots)))
        if Name in set(map(type, nodes)):
            name = next(node.name for node in postorder(*roots) if isinstance(node, Name))
            raise NmnError(f"the name {name} has no meaning in a statement by itself")
        if Let in set(map(type, statements)):
            raise _not_linkable(next(s for s in statements if isinstance(s, Let)))
        self._arguments: dict[Argument, int] = {}  # numbered in this order
        firsts: dict[tuple[int, str | None], int] = {}  # by id, since a signature hashes slowly
        first = [firsts.setdefault((id(n.signature), n.text), i) for i, n in enumerate(nodes)]
        numbers = np.zeros(len(nodes), np.int64)
        for place in firsts.values():
            numbers[place] = self._number(nodes[place].signature, nodes[place].argument)
        self.argument = numbers[np.fromiter(first, np.int64, len(nodes))]

        size = np.fromiter([node.size for node in nodes], np.int64, len(nodes))
        lengths = np.array([root.size for root in roots])
        self.root = np.cumsum(lengths) - 1
        self.statement = np.arange(len(roots)).repeat(lengths)
        self.token = np.arange(len(nodes)) - starts(lengths).repeat(lengths)
        # In RPN, a node's last input stands just before it, and the next before all of that one.
        arity, last = self._trait(lambda a: a.signature.arity), np.arange(len(nodes)) - 1
        self.inputs = np.full((max(2, arity.max()), len(nodes)), _NONE)  # [place, steps]
        for place in reversed(range(len(self.inputs))):
            self.inputs[place] = np.where(arity > place, last, _NONE)
            last -= size[last] * (arity > place)

    def is_context(self) -> Mask:
        return self._trait(lambda a: a.signature.output == "context")

    def drop_texts(self, is_open: Mask) -> None:
        """Of the statements that `is_open` marks."""
        bare = self._trait(lambda a: self._number(a.signature, None))
        self.argument = np.where(is_open[self.statement], bare, self.argument)

    def rewrite_excludes(self) -> None:
        """Exclude[t](a) = Find[t] & ~a."""
        is_exclude = self._trait(lambda a: a.signature.name == "Exclude")
        if not is_exclude.any():
            return
        copies = 1 + 2 * is_exclude
        moved = np.cumsum(copies) - 1
        self._take(np.arange(len(copies)).repeat(copies), moved)
        both = moved[is_exclude]
        find, negation = both - 2, both - 1
        as_find = self._trait(
            lambda a: self._number(_FIND, a.text) if a.signature.name == "Exclude" else _NONE
        )
        self.argument[find], self.inputs[0, find] = as_find[find], _NONE
        self.argument[negation] = self._number(_NOT, None)
        self.argument[both], self.inputs[:2, both] = self._number(_AND, None), (find, negation)

    def merge_equal_steps(self) -> None:
        """From the leaves up. A step can have an equal only if each of its inputs has one."""
        steps = np.arange(len(self.argument))
        same, has_equal = steps.copy(), np.zeros(len(steps), bool)
        is_waiting = ~self._trait(lambda a: a.is_open)
        while len(rows := np.flatnonzero(is_waiting & _at(has_equal, self.inputs, True).all(0))):
            call = self.statement[rows] * len(self._arguments) + self.argument[rows]
            same[rows] = rows[first_equal(call, *_at(same, self.inputs[:, rows], _NONE))]
            is_waiting[rows], later = False, rows[same[rows] != rows]
            has_equal[later] = has_equal[same[later]] = True
        if has_equal.any():
            is_first = same == steps
            self._take(np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[same])

    def select_forms(self) -> None:
        """Give each module with overloads the form that its inputs' types select."""
        if not self._is_nested():
            return
        is_waiting = self._trait(lambda a: bool(a.signature.overloads))
        while len(rows := np.flatnonzero(is_waiting & ~_at(is_waiting, self.inputs, False).any(0))):
            types = self._trait(lambda a: TYPES.index(a.signature.type))[self.inputs[:, rows]]
            types[self.inputs[:, rows] == _NONE] = 0
            first, arguments = first_equal(self.argument[rows], *types), list(self._arguments)
            for example in np.flatnonzero(first == np.arange(len(rows))):
                signature, text = arguments[self.argument[rows[example]]]
                (form,) = signature.forms_for([TYPES[t] for t in types[: signature.arity, example]])
                self.argument[rows[example]] = self._number(form, text)
            self.argument[rows], is_waiting[rows] = self.argument[rows[first]], False

    def tabulate(self, is_round: Mask) -> Pieces:
        """Work out each statement's subject and entries, and number its steps from 0."""
        subject = self._subjects(is_round)
        statement, count = self.statement, len(self.root)
        has_subject = subject != _NONE
        finds = np.flatnonzero(self._trait(lambda a: a.signature is _FIND))
        texts = np.flatnonzero(self._trait(lambda a: a.signature.text != "none"))
        texts = texts[has_subject[statement[texts]]]

        # A statement's entries are its Finds, and then its subject, which mentions all its texts.
        entry_step = np.concatenate([finds, subject[has_subject]])
        by_statement = order_of(statement[entry_step])
        entry_step, is_subject = entry_step[by_statement], by_statement >= len(finds)
        entries = np.bincount(statement[entry_step], minlength=count)
        entry_of_find = np.flatnonzero(~is_subject) - starts(entries)[statement[finds]]
        mentioned = np.concatenate([finds, texts])
        by_statement = order_of(statement[mentioned])
        mentioned = mentioned[by_statement]
        mention_entry = np.concatenate([entry_of_find, entries[statement[texts]] - 1])[by_statement]

        steps = np.bincount(statement, minlength=count)
        own = np.arange(len(statement)) - starts(steps).repeat(steps)  # each step's new number
        inputs, arity = self.inputs.T[self.inputs.T != _NONE], (self.inputs != _NONE).sum(0)
        input_counts = np.bincount(statement[inputs], minlength=count)
        first_input = starts(arity) - starts(input_counts).repeat(steps)
        arguments, argument, opened = self._used_arguments()
        parts = (  # `link` fills in the rounds and the pools' sizes
            np.stack([argument, first_input, 0 * own, 0 * own], 1),
            own[inputs],
            np.stack([0 * entry_step, own[entry_step], is_subject], 1),
            np.stack([mention_entry, own[mentioned]], 1),
            own[self.root[is_round]],
        )
        mentions = np.bincount(statement[mentioned], minlength=count)
        lengths = steps, input_counts, entries, mentions, is_round.astype(np.int64)
        return Pieces(Stacked(arguments, parts, lengths), statement[opened], self.token[opened])

    def _subjects(self, is_round: Mask) -> Index:
        """Each statement's subject: the union of the maps that its contexts read, in Or steps."""
        subjects: Index = np.where(is_round, self.inputs[0, self.root], self.root)
        if not self._is_nested():
            return subjects
        is_context, count = self.is_context(), len(self.argument)
        is_or = self.argument == self._number(_OR, None)
        pairs = zip(*self.inputs[:2, is_or].tolist(), strict=True)
        unions = dict(zip(pairs, np.flatnonzero(is_or).tolist(), strict=True))  # by their inputs
        written, owners = len(unions), dict[int, int]()

        subject = np.full(count, _NONE)
        for rows in self._levels_above(is_context):
            inputs = self.inputs[:, rows]
            is_read = ~_at(is_context, inputs, True) & is_context[rows]
            first_map = inputs[is_read.argmax(0), np.arange(len(rows))]
            parts = [np.where(is_read.any(0), first_map, _NONE), *_at(subject, inputs, _NONE)]
            union = parts[0]
            for place, part in enumerate(parts[1:], 1):
                both = (union != _NONE) & (part != _NONE) & (part != parts[:place]).all(0)
                pairs = zip(union[both].tolist(), part[both].tolist(), strict=True)
                made = [unions.setdefault(pair, count + len(unions) - written) for pair in pairs]
                owners.update(zip(made, self.statement[rows[both]].tolist(), strict=True))
                union = np.where(union == _NONE, part, union)
                union[both] = made
            subject[rows] = np.where(is_round[self.statement[rows]], union, _NONE)

        subjects = np.where(is_round, subject[self.root], self.root)
        if new := list(unions)[written:]:
            owner = [owners[count + place] for place in range(len(new))]
            subjects = _at(self._add_ors(np.array(new).T, np.array(owner)), subjects, _NONE)
        return subjects

    def _levels_above(self, is_marked: Mask) -> list[Index]:
        """The marked steps and all that depend on them, in groups, inputs first."""
        place, reader = np.nonzero(self.inputs != _NONE)
        source = self.inputs[place, reader]
        is_above = propagated(is_marked.astype(np.int64), source, reader) > 0
        inner, rows = is_above[source], np.flatnonzero(is_above)
        level = propagated(np.zeros(len(is_above), np.int64), source[inner], reader[inner], gain=1)
        return [group for _, group in split_by(rows, level[rows])]

    def _add_ors(self, pairs: Index, statement: Index) -> Index:
        """Put an Or of each pair at the end of its statement. Returns where all steps now stand."""
        inputs = np.full((len(self.inputs), len(statement)), _NONE)
        inputs[:2] = pairs
        self.inputs = np.concatenate([self.inputs, inputs], 1)
        self.argument = np.append(self.argument, np.full_like(statement, self._number(_OR, None)))
        self.token = np.append(self.token, 0 * statement)
        self.statement = np.append(self.statement, statement)
        order = order_of(self.statement)
        moved = np.empty_like(order)
        moved[order] = np.arange(len(order))
        self._take(order, moved)
        return moved

    def _used_arguments(self) -> tuple[tuple[Argument, ...], Index, Index]:
        """The batch's arguments, each step's place among them, and the steps with open ones."""
        known, is_open = list(self._arguments), self._trait(lambda a: a.is_open)
        is_used = np.bincount(self.argument[~is_open], minlength=len(known)) > 0
        place, opened = (np.cumsum(is_used) - 1)[self.argument], np.flatnonzero(is_open)
        place[opened] = is_used.sum() + np.arange(len(opened))
        used = np.concatenate([np.flatnonzero(is_used), self.argument[opened]])
        return tuple(map(known.__getitem__, used.tolist())), place, opened

    def _is_nested(self) -> bool:
        """Whether any step takes a context."""
        takes_context = any(argument.signature.takes_context for argument in self._arguments)
        return takes_context or bool(_at(self.is_context(), self.inputs, False).any())

    def _number(self, signature: Signature, text: str | None) -> int:
        return self._arguments.setdefault(Argument(signature, text), len(self._arguments))

    def _trait(self, of_argument: Callable[[Argument], int]) -> NDArray[Any]:
        """A value for each step, from one for each distinct argument."""
        return np.array(list(map(of_argument, list(self._arguments))))[self.argument]

    def _take(self, steps: Index, moved: Index) -> None:
        """Keep these steps, in this order. `moved` says what each old one has become."""
        self.argument, self.token = self.argument[steps], self.token[steps]
        self.inputs = _at(moved, self.inputs.take(steps, 1), _NONE)
        self.statement, self.root = self.statement[steps], moved[self.root]
