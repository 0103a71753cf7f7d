"""The labeller's output: programs, and the words that they came from. It needs no spaCy."""

from dataclasses import asdict, dataclass
from typing import Any

from nmn_lang import Node
from nmn_lang.syntax import printers
from nmn_lang.syntax.tree import postorder

Characters = tuple[int, int]  # text[start:end]


@dataclass(frozen=True)
class Reference:
    """A coreference: the text of a Refer, and the earlier noun phrase that it stands for."""

    text: str  # that of a Refer in the program
    round: int  # where the antecedent stands, in the question or its answer; 0 for the caption
    antecedent: str


@dataclass(frozen=True)
class Label:
    """The program of one caption or question, or a part of it while it is being built."""

    program: Node
    refers: tuple[Reference, ...]
    spans: tuple[tuple[Characters, ...], ...]  # for each module in RPN order, each word of its text

    def to_json(self) -> dict[str, Any]:
        modules = (node for node in postorder(self.program) if isinstance(node, Node))
        return {
            "program": printers.infix(self.program),
            "refers": [asdict(reference) for reference in self.refers],
            "spans": [
                {"module": node.module, "text": node.text, "words": [list(w) for w in words]}
                for node, words in zip(modules, self.spans, strict=True)
            ],
        }


@dataclass(frozen=True)
class LabelledDialog:
    """The labels of one dialog's caption and questions."""

    image_id: int
    caption: Label
    rounds: tuple[Label, ...]

    def to_json(self) -> dict[str, Any]:
        caption = self.caption.to_json()
        return {
            "image_id": self.image_id,
            "caption": caption["program"],
            "spans": caption["spans"],
            "rounds": [label.to_json() for label in self.rounds],
        }
