"""One dialog about one image, a round at a time, in programs or in English."""

from corefnmn import asking
from corefnmn.asking import Utterance
from corefnmn.history import History, mentions
from corefnmn.images import Picture
from corefnmn.network import Network
from corefnmn.prompts import Sentence
from corefnmn.reader import Reader
from corefnmn.reporting import report
from corefnmn.results import Result
from corefnmn.running import see, without_rounds
from corefnmn.script import Script, caption_program, prepare
from nmn_lang.backend.calls import Trace
from nmn_lang.backend.table import Table, tabulate
from nmn_lang.checker import ProgramLike
from nmn_lang.lowering import lower
from nmn_lang.program import Program


class Dialog:
    """A dialog about one image, which is encoded once. Get one from `Model.dialog`."""

    def __init__(self, network: Network, picture: Picture) -> None:
        self._network, self._picture = network, picture
        self._images = see(network, [picture])
        self._script = Script(Program(), lower(Program()), 0, ())
        self._done: tuple[Table, Trace] | None = None
        self._history = History()

    @property
    def program(self) -> Program:
        """All that has been run. Running it whole gives the same answers."""
        return self._script.program

    def run(self, program: ProgramLike) -> Result:
        """Run more statements, and return their result. An error leaves the dialog as it was."""
        return self._run(program, None)

    def ask(self, question: str) -> Result:
        """Predict a question's program and run it.

        A question that cannot be read has no answer and a warning, and leaves the dialog as it was.
        """
        return self._say(asking.read_question(Reader(self._network), question, self._history))

    def caption(self, text: str) -> Result:
        """Fill the pool before the first round, from English or from an attention's program."""
        if (program := caption_program(text)) is not None:
            return self.run(program)
        return self._say(asking.read_caption(Reader(self._network), text))

    def _say(self, utterance: Utterance) -> Result:
        if utterance.reading.program is None:
            result = without_rounds(self._network, self._picture)
        else:
            result = self._run(utterance.program, utterance.reading.prompt.words)
        return asking.with_words(result, [utterance])

    def _run(self, program: ProgramLike, words: Sentence | None) -> Result:
        network, history = self._network, self._history
        script = prepare(
            program, network.vocabulary, after=self._script, modules=network.module_names
        )
        table = tabulate(script.dag)
        with network.inferring():
            trace = network.trace([table], self._images, done=self._done)
        result = next(report(network, script, [self._picture], trace))
        for round_ in (result.caption, *result.rounds):
            if network.generator is not None and round_ is not None and round_.kind != "peek":
                found = mentions({step.id: step for step in round_.steps}, network.vocabulary)
                history = history.after(network, words, found, round_.answer)
        self._script, self._done, self._history = script, (table, trace), history
        return result
