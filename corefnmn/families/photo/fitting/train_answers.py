"""Trains the two networks that guess an answer from its question alone, and counts words."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from corefnmn.evaluation import marking
from corefnmn.families.photo import heads, nouns
from corefnmn.families.photo.fitting import wordings
from corefnmn.families.photo.fitting.corpus import Corpus
from corefnmn.families.photo.fitting.optimizing import minimize
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.text_networks import UNSETTLED
from corefnmn.families.photo.vocabulary import COUNTS
from corefnmn.io.progress import progress
from corefnmn.text.lexicon import split

_ANSWERS, _DRAWS, _BATCH = 250, 80, 512
_CANNOT_TELL = re.compile(r"can ?n?[o']?t (?:really )?tell|no idea|(?:do ?n[o']?t) know|not sure")


def prior_answers(corpus: Corpus) -> tuple[str, ...]:
    """The commonest short answers. `heads.OTHER` stands for the rest."""
    counts = Counter(answer for _, answer in _short_answers(corpus) if len(answer.split()) < 3)
    common = (answer for answer, _ in counts.most_common(_ANSWERS))
    return tuple(dict.fromkeys([heads.OTHER, UNSETTLED, *COUNTS[:11], *common]))


def english_words(corpus: Corpus) -> tuple[str, ...]:
    """The words that the questions and captions use more than once, and the listed nouns."""
    texts = [question.text for dialog in corpus.dialogs for question, _ in dialog.rounds]
    texts += [dialog.caption.text for dialog in corpus.dialogs] + [text for text, _ in corpus.gqa]
    texts += [text for text, _ in wordings.draw("wordings.txt", _DRAWS, Random(0))]
    counts = Counter(word for text in texts for word in split(text) if word.isascii())
    counts.update(2 * [word for noun in (*nouns.NOUNS, *nouns.SORTS) for word in split(noun)])
    return tuple(sorted(word for word, count in counts.items() if count > 1))


def _short_answers(corpus: Corpus) -> Iterator[tuple[str, str]]:
    for dialog in corpus.dialogs:
        for question, answer in dialog.rounds:
            if marked := marking.short_answer(question.text, answer.text):
                yield from ((question.text, word) for word in sorted(marked[1]))
            elif _CANNOT_TELL.search(answer.text):
                yield question.text, UNSETTLED
            else:
                yield question.text, " ".join(split(answer.text)).removeprefix("a ")


def train_prior(reader: Reader, corpus: Corpus, epochs: int) -> None:
    """Wordings that a picture can settle, and those that it cannot, join the dialogs' questions."""
    rng, places = Random(0), {answer: place for place, answer in enumerate(reader.words.answers)}
    pairs = [*_short_answers(corpus)]
    pairs += [(text, UNSETTLED) for text, _ in wordings.draw("unsettled.txt", _DRAWS, rng)]
    pairs += [(text, heads.OTHER) for text, _ in corpus.gqa if text.startswith(("Wh", "How"))]
    vectors = _vectors(reader, [question for question, _ in pairs])
    targets = torch.tensor([places.get(answer, 0) for _, answer in pairs], device=vectors.device)

    def loss(rows: Tensor) -> Tensor:
        return cross_entropy(reader.nets.prior(vectors[rows]), targets[rows])

    minimize("prior", reader.nets.prior, _batches(len(pairs)), loss, epochs=epochs)


def train_options(reader: Reader, corpus: Corpus, epochs: int) -> None:
    """A softmax over the batch's distinct answers, corrected for how likely each is to be there."""
    rounds = [(q.text, " ".join(split(a.text))) for d in corpus.dialogs for q, a in d.rounds]
    counts = Counter(answer for _, answer in rounds)
    places = {answer: place for place, answer in enumerate(counts)}
    questions, answers = _vectors(reader, [q for q, _ in rounds]), _vectors(reader, [*counts])
    targets = torch.tensor([places[answer] for _, answer in rounds], device=answers.device)
    shares = answers.new_tensor([*counts.values()]) / len(rounds)
    in_batch = (1 - (1 - shares) ** _BATCH).log()

    def loss(rows: Tensor) -> Tensor:
        distinct, truth = torch.unique(targets[rows], return_inverse=True)
        fit, popularity = reader.nets.options(questions[rows], answers[distinct])
        return cross_entropy(fit + popularity - in_batch[distinct], truth)

    minimize("option scorer", reader.nets.options, _batches(len(rounds)), loss, epochs=epochs)


def _batches(count: int) -> Sequence[Tensor]:
    return torch.split(torch.randperm(count), _BATCH)


def _vectors(reader: Reader, texts: Sequence[str]) -> Tensor:
    distinct, parts = sorted(set(texts), key=lambda text: (len(text), text)), []
    with progress("encoding sentences", len(distinct)) as advance:
        for start in range(0, len(distinct), _BATCH):
            parts.append(reader.vectors(distinct[start : start + _BATCH]))
            advance(len(parts[-1]))
    places = {text: place for place, text in enumerate(distinct)}
    return torch.cat(parts)[[places[text] for text in texts]]
