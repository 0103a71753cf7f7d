"""BLIP (Li et al. 2022), run so that an image is encoded once and a map can steer each question.

transformers' own `generate` encodes the image again for every question, and has no way in for a
map. So its layers are called from here. All questions about an image run as one sequence without
padding, and so do all their answers, as a tree of tokens; masks keep them apart.

Shapes: n questions, L their tokens, P image tokens (the class token, then a square of patches),
H the hidden size, V the vocabulary.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from corefnmn.backbones.embedders import PretrainedNetwork, image_pixels

_QUESTIONS_AT_ONCE = 24
_LONGEST_QUESTION, _LONGEST_ANSWER = 80, 8  # in tokens
_BEAMS = 5
_LEAST_FIRST, _LEAST_LATER = 0.01, 0.03  # a beam is dropped below these probabilities
_COMPLETE = {"yes", "no"}  # words that BLIP never goes on from, like numerals


class KeysValues(NamedTuple):
    """What one attention layer reads, each [heads, tokens, H / heads]."""

    keys: Tensor
    values: Tensor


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
    narrowable = ("vision_model", "text_encoder", "text_decoder")

    @property
    def patches_per_side(self) -> int:
        config = self.net.config.vision_config
        return int(config.image_size // config.patch_size)

    def encode_image(self, pixels: NDArray[np.uint8]) -> Tensor:  # [P, H]
        """The image's tokens. They are half precision, as in the cache of encoded images."""
        inputs = image_pixels(Image.fromarray(pixels), self)
        with self.autocast():
            tokens: Tensor = self.net.vision_model(inputs).last_hidden_state[0].half()
        return tokens

    def project(self, tokens: Tensor) -> list[KeysValues]:
        """The image as each layer of the question encoder reads it. No question changes this."""
        layers = self.net.text_encoder.encoder.layer
        with self.autocast():
            return [_keys_values(layer.crossattention, tokens.float()) for layer in layers]

    def answer(self, image: list[KeysValues], queries: Sequence[Query]) -> list[dict[str, float]]:
        """For each query, its candidates or its likeliest answers, with their probabilities.

        A candidate counts whatever may follow it: "black" has that of "black and white" too.
        """
        answers = []
        for start in range(0, len(queries), _QUESTIONS_AT_ONCE):
            batch = queries[start : start + _QUESTIONS_AT_ONCE]
            with self.autocast():
                answers += self._decode(batch, *self._encode_questions(image, batch))
        return answers

    def _encode_questions(
        self, image: list[KeysValues], queries: Sequence[Query]
    ) -> tuple[Tensor, Tensor]:
        """The states of all questions' tokens [L, H], and the question that each is of [L]."""
        texts, device = [query.question for query in queries], self.net.device
        ids = self.tokenizer(texts, truncation=True, max_length=_LONGEST_QUESTION).input_ids
        places = [(n, i, token) for n, row in enumerate(ids) for i, token in enumerate(row)]
        owner, position, token = torch.tensor(places, device=device).T
        unbiased = torch.zeros(image[0].keys.shape[1], device=device)
        bias = torch.stack([unbiased if q.bias is None else q.bias for q in queries])[owner]
        encoder, is_same_question = self.net.text_encoder, owner[:, None] == owner
        states = encoder.embeddings(input_ids=token[None], position_ids=position[None])[0]
        for layer, seen in zip(encoder.encoder.layer, image, strict=True):
            own = _keys_values(layer.attention, states)
            states = _attend(layer.attention, states, own, is_same_question)
            states = layer.feed_forward_chunk(_attend(layer.crossattention, states, seen, bias))
        return states, owner

    def _decode(
        self, queries: Sequence[Query], states: Tensor, owner: Tensor
    ) -> list[dict[str, float]]:
        """Beam search for all queries at once. A query's candidates are the only beams it gets."""
        decoder, end = _Decoder(self.net, states, owner), self.net.config.text_config.sep_token_id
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

    def __init__(self, net: Any, states: Tensor, owner: Tensor) -> None:
        self._net, self._owner = net, owner
        self._layers = net.text_decoder.bert.encoder.layer
        self._questions = [_keys_values(layer.crossattention, states) for layer in self._layers]
        self._cache = [_keys_values(layer.attention, states[:0]) for layer in self._layers]

    def step(self, beams: list[_Beam]) -> list[tuple[tuple[int, ...], Tensor]]:
        """Read each beam's last token. Gives its whole path, and its next token's chances [V]."""
        decoder, device = self._net.text_decoder, self._owner.device
        start, cached = self._net.config.text_config.bos_token_id, self._cache[0].keys.shape[1]
        paths = [(*beam.path, cached + place) for place, beam in enumerate(beams)]
        rows = [(beam.question, len(beam.tokens), (start, *beam.tokens)[-1]) for beam in beams]
        question, position, token = torch.tensor(rows, device=device).T
        is_on_path = torch.zeros(len(beams), cached + len(beams), dtype=torch.bool, device=device)
        is_on_path.scatter_(1, torch.tensor(paths, device=device), True)
        is_own_question = question[:, None] == self._owner
        states = decoder.bert.embeddings(input_ids=token[None], position_ids=position[None])[0]
        for place, layer in enumerate(self._layers):
            pairs = zip(self._cache[place], _keys_values(layer.attention, states), strict=True)
            self._cache[place] = KeysValues(*(torch.cat(pair, 1) for pair in pairs))
            states = _attend(layer.attention, states, self._cache[place], is_on_path)
            states = _attend(layer.crossattention, states, self._questions[place], is_own_question)
            states = layer.feed_forward_chunk(states)
        chances = decoder.cls(states).float().softmax(1).cpu()
        return list(zip(paths, chances, strict=True))


def _by_head(attention: Any, states: Tensor) -> Tensor:  # [L, H] -> [heads, L, H / heads]
    return torch.unflatten(states, 1, (attention.self.num_attention_heads, -1)).transpose(0, 1)


def _keys_values(attention: Any, states: Tensor) -> KeysValues:
    keys, values = attention.self.key(states), attention.self.value(states)
    return KeysValues(*(_by_head(attention, part).contiguous() for part in (keys, values)))


def _attend(attention: Any, states: Tensor, read: KeysValues, mask: Tensor) -> Tensor:
    """One attention block. `mask` [L, keys] is of truths, or is added to the scores."""
    queries = _by_head(attention, attention.self.query(states))
    mixed = scaled_dot_product_attention(queries[None], read.keys[None], read.values[None], mask)
    result: Tensor = attention.output(mixed[0].transpose(0, 1).flatten(1), states)
    return result
