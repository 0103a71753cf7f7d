"""BLIP (Li et al. 2022), run so that an image is encoded once and a map can steer each question.

transformers' own `generate` encodes the image again for every question, and has no way in for a
map. So its text layers are run from here. All questions about an image run as one sequence without
padding, and so do all their answers, as a tree of tokens; masks keep them apart.

Shapes: n questions, L their tokens, P image tokens (the class token, then a square of patches),
H the hidden size, V the vocabulary.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from corefnmn.backbones.embedders import Pixels, PretrainedNetwork, batch_of
from corefnmn.backbones.layers import (
    CrossAttention,
    FeedForward,
    KeysValues,
    SelfAttention,
    as_bias,
)

_QUESTIONS_AT_ONCE = 24
_LONGEST_QUESTION, _LONGEST_ANSWER = 80, 8  # in tokens
_BEAMS = 5
_LEAST_FIRST, _LEAST_LATER = 0.01, 0.03  # a beam is dropped below these probabilities
_COMPLETE = {"yes", "no"}  # words that BLIP never goes on from, like numerals


class _Layer(NamedTuple):
    """One layer of the question encoder, which reads the image, or of the answer decoder."""

    attention: SelfAttention
    cross_attention: CrossAttention
    feed_forward: FeedForward


class Query(NamedTuple):
    """One question. With `candidates` just those are scored, and else its answers are searched."""

    question: str
    bias: Tensor | None = None  # [P] added to the scores of attention to the image
    candidates: tuple[str, ...] = ()


class _Beam(NamedTuple):
    """The start of an answer."""

    question: int
    tokens: tuple[int, ...]
    probability: float
    path: tuple[int, ...]  # the places in the decoder's cache of all its tokens but the last


class Vqa(PretrainedNetwork):
    """Answers any question about an image, with a probability for each answer."""

    role = "VQA network"
    kinds: ClassVar = {"blip": "BlipForQuestionAnswering"}
    tokenizer_class = "BertTokenizer"
    tokenizer_files = ("vocab.txt",)

    def _prepare(self) -> None:
        net, precision = self.net, self.precision
        self._encoder_layers, self._decoder_layers = (
            [
                _Layer(
                    SelfAttention(layer.attention, precision),
                    CrossAttention(layer.crossattention, precision),
                    FeedForward(layer, precision),
                )
                for layer in bert.encoder.layer
            ]
            for bert in (net.text_encoder, net.text_decoder.bert)
        )
        if self.is_bf16:
            self._convert_vision(net.vision_model, ("qkv",), "projection")
            precision.convert(net.text_decoder.cls)

    @property
    def patches_per_side(self) -> int:
        config = self.net.config.vision_config
        return int(config.image_size // config.patch_size)

    def encode_image(self, *photos: Pixels) -> Tensor:  # [photos * P, H]
        """The tokens, photo after photo. They are half precision, as in the cache on disk."""
        with self.precision.autocast():
            tokens: Tensor = self.net.vision_model(batch_of(photos, self)).last_hidden_state
        return tokens.flatten(0, 1).half()

    def project(self, tokens: Tensor) -> list[KeysValues]:
        """The image as each layer of the question encoder reads it. No question changes this."""
        tokens = tokens[None].to(self.precision.dtype)
        return [layer.cross_attention.keys_values(tokens) for layer in self._encoder_layers]

    def answer(self, image: list[KeysValues], queries: Sequence[Query]) -> list[dict[str, float]]:
        """For each query, its candidates or its likeliest answers, with their probabilities.

        A candidate counts whatever may follow it: "black" has that of "black and white" too.
        """
        answers = []
        for start in range(0, len(queries), _QUESTIONS_AT_ONCE):
            batch = queries[start : start + _QUESTIONS_AT_ONCE]
            answers += self._decode(batch, *self._encode_questions(image, batch))
        return answers

    def _encode_questions(
        self, image: list[KeysValues], queries: Sequence[Query]
    ) -> tuple[Tensor, Tensor]:
        """The states of all questions' tokens [1, L, H], and the question that each is of [L]."""
        texts, device = [query.question for query in queries], self.device
        ids = self.tokenizer(texts, truncation=True, max_length=_LONGEST_QUESTION).input_ids
        places = [(n, i, token) for n, row in enumerate(ids) for i, token in enumerate(row)]
        owner, position, token = torch.tensor(places, device=device).T
        unbiased = torch.zeros(image[0].keys.shape[2], device=device)
        biases = torch.stack([unbiased if q.bias is None else q.bias for q in queries])
        steering = biases[owner].to(self.precision.dtype)
        own_question = as_bias(owner[:, None] == owner, self.precision)
        embed = self.net.text_encoder.embeddings
        states = embed(input_ids=token[None], position_ids=position[None])
        for layer, seen in zip(self._encoder_layers, image, strict=True):
            states, _ = layer.attention(states, own_question)
            states = layer.feed_forward(layer.cross_attention(states, seen, steering))
        return states, owner

    def _decode(
        self, queries: Sequence[Query], states: Tensor, owner: Tensor
    ) -> list[dict[str, float]]:
        """Beam search for all queries at once. A query's candidates are the only beams it gets."""
        decoder = _Decoder(self, self._decoder_layers, states, owner)
        end = self.net.config.text_config.sep_token_id
        spelled = [{c: self._tokens(c) for c in query.candidates} for query in queries]
        found: list[dict[tuple[int, ...], float]] = [{} for _ in queries]
        beams = [_Beam(question, (), 1, ()) for question in range(len(queries))]
        for length in range(1, _LONGEST_ANSWER + 1):
            following: list[_Beam] = []
            for beam, (path, chances) in zip(beams, decoder.step(beams), strict=True):
                candidates, finished = spelled[beam.question].values(), found[beam.question]
                for token in _next_tokens(beam, chances, list(candidates)):
                    tokens, chance = (*beam.tokens, token), beam.probability * float(chances[token])
                    if tokens in candidates:
                        finished[tokens] = chance
                    if candidates:
                        is_open = any(c[:length] == tokens and c[length:] for c in candidates)
                    else:
                        is_open = token != end and not self._is_complete(tokens)
                        if not is_open or length == _LONGEST_ANSWER:
                            finished[tokens] = chance
                    if is_open:
                        following.append(_Beam(beam.question, tokens, chance, path))
            if not (beams := following):
                break
        return [
            {word: chances.get(tokens, 0) for word, tokens in own.items()} or self._words(chances)
            for own, chances in zip(spelled, found, strict=True)
        ]

    def _tokens(self, answer: str) -> tuple[int, ...]:
        return tuple(self.tokenizer(answer, add_special_tokens=False).input_ids[:_LONGEST_ANSWER])

    def _is_complete(self, tokens: tuple[int, ...]) -> bool:
        word = self.tokenizer.decode(tokens)
        return word in _COMPLETE or (word.isdecimal() and len(word) == 1)

    def _words(self, chances: dict[tuple[int, ...], float]) -> dict[str, float]:
        """Answers as text, the likeliest first."""
        words: dict[str, float] = {}
        for tokens in sorted(chances, key=chances.__getitem__, reverse=True):
            text = self.tokenizer.decode(tokens, skip_special_tokens=True)
            for sign in "'-:/.":  # the tokenizer makes words of them
                text = text.replace(f" {sign} ", sign)
            words[text] = words.get(text, 0) + chances[tokens]
        return words


def _next_tokens(beam: _Beam, chances: Tensor, candidates: list[tuple[int, ...]]) -> list[int]:
    """The tokens to go on with. The likeliest always is one, so that no search ends empty."""
    length = len(beam.tokens)
    if candidates:
        return [*{c[length]: None for c in candidates if c[:length] == beam.tokens and c[length:]}]
    best, tokens = chances.topk(min(_BEAMS, len(chances)))
    is_kept = best * beam.probability >= (_LEAST_LATER if length else _LEAST_FIRST)
    return tokens[: max(1, int(is_kept.sum()))].tolist()


class _Decoder:
    """The answer decoder, with the keys and values of every token that it has read."""

    def __init__(self, vqa: Vqa, layers: list[_Layer], states: Tensor, owner: Tensor) -> None:
        self._net, self._precision = vqa.net, vqa.precision
        self._layers, self._owner = layers, owner
        self._questions = [layer.cross_attention.keys_values(states) for layer in layers]
        self._cache: list[KeysValues | None] = [None] * len(layers)
        self._cached = 0  # tokens

    def step(self, beams: list[_Beam]) -> list[tuple[tuple[int, ...], Tensor]]:
        """Read each beam's last token. Gives its whole path, and its next token's chances [V]."""
        decoder, precision, device = self._net.text_decoder, self._precision, self._owner.device
        start = self._net.config.text_config.bos_token_id
        paths = [(*beam.path, self._cached + place) for place, beam in enumerate(beams)]
        self._cached += len(beams)
        rows = [(beam.question, len(beam.tokens), (start, *beam.tokens)[-1]) for beam in beams]
        question, position, token = torch.tensor(rows, device=device).T
        is_on_path = torch.zeros(len(beams), self._cached, dtype=torch.bool, device=device)
        is_on_path.scatter_(1, torch.tensor(paths, device=device), True)
        own_path = as_bias(is_on_path, precision)
        own_question = as_bias(question[:, None] == self._owner, precision)
        states = decoder.bert.embeddings(input_ids=token[None], position_ids=position[None])
        for place, layer in enumerate(self._layers):
            states, self._cache[place] = layer.attention(states, own_path, self._cache[place])
            states = layer.cross_attention(states, self._questions[place], own_question)
            states = layer.feed_forward(states)
        with precision.autocast():
            logits = decoder.cls(states[0])
        return list(zip(paths, logits.float().softmax(1).cpu(), strict=True))
