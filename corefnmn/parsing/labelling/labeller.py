"""The labeller: whole files in batches, or one question at a time."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from corefnmn.datasets.visdial.official import Dialog, DialogFile
from corefnmn.parsing.labelling.conversation import Conversation
from corefnmn.parsing.labelling.labels import LabelledDialog
from corefnmn.parsing.labelling.phrases import Sentence, analyse
from corefnmn.parsing.labelling.tagging import Tagger
from nmn_lang.syntax.tree import Node

_BATCH = 200  # dialogs
_CACHED_SENTENCES = 20_000  # for their phrases; the tagger caches every text's tags


class Labeller:
    """Writes programs for dialogs.

    Making one loads spaCy's English model, or raises an `NmnError` that says how to get it.
    """

    def __init__(self) -> None:
        self._parser = Tagger()
        self.read = lru_cache(_CACHED_SENTENCES)(self._sentence)

    def conversation(self, caption: str | None = None) -> Conversation:
        """Start a dialog whose questions are labelled one at a time."""
        return Conversation(self.read, caption)

    def dialogs(self, file: DialogFile) -> Iterator[tuple[Dialog, LabelledDialog]]:
        """Yield each dialog of a VisDial file with its labels."""
        stream = iter(file)
        while batch := list(islice(stream, _BATCH)):
            rounds = [r for dialog in batch for r in dialog.rounds]
            answers = [file.answers[r.answer] for r in rounds if r.answer is not None]
            self._parser.prepare((file.questions[r.question] for r in rounds), are_questions=True)
            self._parser.prepare(
                [*(dialog.caption for dialog in batch), *answers], are_questions=False
            )
            yield from ((dialog, self._labelled(dialog, file)) for dialog in batch)

    def programs(self, file: DialogFile) -> Iterator[tuple[Dialog, list[Node]]]:
        """Each dialog with the programs of its caption and its rounds, for `nmn data visdial`."""
        for dialog, labels in self.dialogs(file):
            yield dialog, [label.program for label in (labels.caption, *labels.rounds)]

    def _labelled(self, dialog: Dialog, file: DialogFile) -> LabelledDialog:
        conversation, labels = self.conversation(dialog.caption), []
        for turn in dialog.rounds:
            labels.append(conversation.ask(file.questions[turn.question]))
            if turn.answer is not None:
                conversation.add_answer(file.answers[turn.answer])
        assert conversation.caption is not None
        return LabelledDialog(dialog.image_id, conversation.caption, tuple(labels))

    def _sentence(self, text: str, is_question: bool) -> Sentence:
        return analyse(text, self._parser.tokens(text, is_question))
