"""Augments a data set's questions by swapping the words that become modules' text arguments.

"is a circle above a square" also teaches "is a triangle below a circle", so a generator learns
which word goes to which module from far fewer questions.
"""

from collections import defaultdict
from random import Random

from corefnmn.datasets.dialogs import Wording
from corefnmn.datasets.jsonl.words import QuestionCounts, texts
from corefnmn.text.lexicon import Lexicon, text_module
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node, rewritten

Role = frozenset[str]  # the modules that a word gives a text in one question


class Swaps:
    """Samples new questions with their programs, using a data set's questions as templates."""

    def __init__(self, asked: QuestionCounts, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._patterns: list[tuple[list[str], Node, dict[str, Role]]] = []
        words_by_role: dict[Role, dict[str, None]] = defaultdict(dict)
        for question, program in asked:
            words = lexicon.spelled(question)
            roles = self._roles(words, program)
            self._patterns.append((words, program, roles))
            for word, role in roles.items():
                words_by_role[role][word] = None
        self._words_by_role = {role: list(words) for role, words in words_by_role.items()}

    def draw(self, rng: Random) -> Wording:
        """Sample a question, as a first or a later round.

        One that refers back has no program in round 1.
        """
        words, program, roles = rng.choice(self._patterns)
        new = {word: rng.choice(self._words_by_role[role]) for word, role in roles.items()}
        sense = self._lexicon.sense
        meant = {(m, sense(m, word)): sense(m, new[word]) for word in roles for m in roles[word]}
        swapped = rewritten(
            program, lambda _, n: (n.module, meant.get((text_module(n.module), n.argument), n.text))
        )
        refers = any(node.signature.reads_pool for node in Program([program]).nodes())
        has_pool = rng.random() < (0.9 if refers else 0.5)
        text = " ".join(new.get(word, word) for word in words)
        return Wording(text, swapped if has_pool or not refers else None, has_pool=has_pool)

    def _roles(self, words: list[str], program: Node) -> dict[str, Role]:
        """The role of each word that is the only one in its question to mean a text argument."""
        roles: dict[str, Role] = defaultdict(frozenset)
        shared: set[str] = set()
        for module, text in texts(program):
            giving = {word for word in words if self._lexicon.sense(module, word) == text}
            shared |= giving if len(giving) > 1 else set()
            for word in sorted(giving):
                roles[word] |= {module}
        return {word: role for word, role in roles.items() if word not in shared}
