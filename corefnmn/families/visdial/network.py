"""The network, and how it runs a dialog on its own answers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from corefnmn.api import Model
from corefnmn.families.visdial.decoders import Decoder, Discriminative
from corefnmn.families.visdial.encoder import FeatureEncoder
from corefnmn.families.visdial.library import VisDialLibrary
from corefnmn.families.visdial.sentences import Sorted, bags, by_length, encoded, recalled
from corefnmn.parsing.generator import Encoded, ProgramGenerator
from corefnmn.parsing.prompts import Prompt, Sentence, Sentences, Start, batched, sentences
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.backend.packing import moved
from nmn_lang.backend.padding import UNPADDED
from nmn_lang.backend.table import EntryColumn, StepColumn, Table

_WORD_SCALE = 0.3  # about that of GloVe; at 1, a rare word stays as random as it began
_OPENINGS = {"Exist": "is there a", "Count": "how many"}


class VisDialModel(Model):
    """One word embedding, the generator's, serves all parts. A text is the mean of its words."""

    encoder: FeatureEncoder
    library: VisDialLibrary
    generator: ProgramGenerator
    _known: tuple[object, Any] | None = None  # the vocabulary's answers, as the decoder knows them

    def _build(self) -> None:
        self.encoder = FeatureEncoder(self.config)
        self.generator = ProgramGenerator(self.config, self.vocabulary)
        self.library = VisDialLibrary(self.config, len(self.generator.lexicon.words))
        self.baseline = None
        nn.init.normal_(self.generator.embedding.weight, std=_WORD_SCALE)

    @property
    def decoder(self) -> Decoder[Any]:
        return self.library.decoder

    def remember(self, rounds: Sorted) -> tuple[Tensor, Tensor]:
        """Eq. 5, of captions and of questions with their answers: [n, G]; and their bags."""
        memory = self.generator.memory
        lstm = self.library.history if memory is None else memory.lstm
        assert lstm is not None
        return encoded(rounds, self.generator.embedding, lstm)

    def joined(self, contexts: Tensor, questions: Encoded, earlier: Tensor) -> Tensor:
        """c_t, from the last module's output [n, C], the question, and the history's bag."""
        result: Tensor = self.library.join(torch.cat([contexts, questions.summary], 1))
        decoder = self.decoder
        if isinstance(decoder, Discriminative) and decoder.words is not None:
            vectors = self.generator.embedding(questions.words)
            own = bags(Sentences(questions.words, questions.lengths), vectors)
            result = decoder.words(result, own, earlier * self.config.memory)
        return result

    def answer(self, contexts: Tensor) -> Tensor:
        """Over the vocabulary's answers, the commonest in training."""
        decoder, embedding = self.decoder, self.generator.embedding
        weights = embedding.weight, *decoder.parameters()
        state = [(weight.data_ptr(), weight._version) for weight in weights]
        with torch.no_grad():
            if self._known is None or self._known[0] != state:
                ids = list(map(self.generator.lexicon.answer_ids, self.vocabulary.answers))
                self._known = state, decoder.know(sentences(ids, 0, UNPADDED, ""), embedding)
            return decoder.scores(contexts, self._known[1], None, embedding).log_softmax(1)

    def trace(
        self,
        tables: Sequence[Table],
        images: Images,
        done: tuple[Table, Trace] | None = None,
        given: Tensor | None = None,
        answers: Tensor | None = None,
        asked: Sequence[Sentence | None] = (),
    ) -> Trace:
        """Its contexts are joined with their questions. Written rounds get stand-ins for those."""
        assert answers is None
        arguments, plan, earlier = self._planned(tables, done)
        texts = sentences([self._ids(text or "") for _, text in arguments], 0, UNPADDED, "")
        given, texts = moved((given, texts), self.device)
        words = self.generator.embedding(texts.items) * texts.mask[..., None]
        vectors = words.sum(1) / texts.lengths[:, None]
        if given is not None:
            given = self.library.from_membership(given.to(vectors.dtype))
        listener = _Listener(self, [self._turns(t, asked) for t in tables], tables, earlier)
        trace = self.library.executor().run_plan(
            plan, images, vectors, history=listener, earlier=earlier, replaced=given
        )
        return replace(trace, contexts=listener.contexts)

    def stand_in(self, calls: Iterable[tuple[str, str | None]]) -> Sentence:
        """Count(Find[dog]) reads "how many dog"."""
        words = [_OPENINGS.get(module, text or "") for module, text in calls]
        return self._ids(" ".join(reversed(words))) or (0,)

    def _ids(self, text: str) -> Sentence:
        return self.generator.lexicon.ids(text)

    def _turns(self, table: Table, asked: Sequence[Sentence | None]) -> list[Sentence]:
        """The words of the caption and of each round."""
        turns = []
        for entry in table.entries[:, EntryColumn.IS_SUBJECT].nonzero()[0].tolist():
            steps = table.mentions[table.mentions[:, 0] == entry, 1]
            used = (table.arguments[i] for i in table.steps[steps, StepColumn.ARGUMENT])
            turns.append(self.stand_in((signature.name, text) for signature, text in used))
        known = [*asked, *[None] * (len(turns) - len(asked))]
        return [words or other for words, other in zip(known, turns, strict=True)]


class _Listener:
    """Answers each round as soon as its modules have run, and gives the pool its h_ref."""

    def __init__(
        self,
        model: VisDialModel,
        turns: list[list[Sentence]],
        tables: Sequence[Table],
        earlier: Trace | None,
    ) -> None:
        self._model = model
        self._histories: list[tuple[Sentence, ...]] = []
        self._rounds: list[tuple[int, Sentence]] = []  # each one's dialog and question
        for dialog, (words, table) in enumerate(zip(turns, tables, strict=True)):
            captions = len(words) - len(table.rounds)
            self._histories.append(tuple((*caption, 0) for caption in words[:captions]))
            self._rounds += [(dialog, question) for question in words[captions:]]
        weight = model.generator.embedding.weight
        self.contexts = weight.new_zeros(len(self._rounds), model.library.context_size)
        if earlier is not None and len(earlier.contexts):
            self._hear(list(range(len(earlier.contexts))), earlier.contexts)

    def __call__(self, contexts: Tensor, rounds: Tensor) -> Tensor:
        model, keys = self._model, contexts.new_zeros(len(rounds), self._model.library.key_size)
        if numbers := rounds[rounds >= 0].tolist():
            prompts = [
                Prompt(question, Start.LATER_ROUND, self._histories[dialog])
                for dialog, question in map(self._rounds.__getitem__, numbers)
            ]
            asked = moved(batched(prompts), model.device)
            words = bags(asked.rounds, model.generator.embedding(asked.rounds.items))
            questions, earlier = model.generator.encode(asked), recalled(words, asked.history)
            heard = self._hear(numbers, model.joined(contexts[rounds >= 0], questions, earlier))
            said = moved(by_length(sentences(heard, 0, UNPADDED, "")), model.device)
            keys[rounds >= 0] = model.library.key(model.remember(said)[0])
        return keys

    def _hear(self, rounds: list[int], contexts: Tensor) -> list[Sentence]:
        """Each of these rounds, as its question with the model's answer."""
        model, heard = self._model, []
        self.contexts[rounds] = contexts
        for number, best in zip(rounds, model.answer(contexts).argmax(1).tolist(), strict=True):
            dialog, question = self._rounds[number]
            answer = model.generator.lexicon.answer_ids(model.vocabulary.answers[best])
            heard.append((*question, *answer))
            self._histories[dialog] += (heard[-1],)
        return heard
