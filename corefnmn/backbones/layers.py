"""Transformer layers for inference alone, made from the weights of transformers' own.

On a question's few tokens, a layer's time goes to starting operations as much as to arithmetic. So
these start few: queries, keys and values are one product, and nothing is left to autocast.

Shapes: n sequences, L their tokens, K the tokens that they read, H the hidden size, h = H / heads.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from corefnmn.backbones.precision import Precision

_MANY_KEYS = 256
_SCORES_IN_CACHE = 400_000


class KeysValues(NamedTuple):
    """What one attention layer reads, each [n, heads, K, h]."""

    keys: Tensor
    values: Tensor


def as_bias(is_read: Tensor, precision: Precision) -> Tensor:
    """A mask of truths as what is added to attention's scores: 0, or minus infinity."""
    return is_read.to(precision.dtype).log()


def attend(queries: Tensor, read: KeysValues, bias: Tensor | None = None) -> Tensor:  # [n, L, H]
    """Scaled dot-product attention of `queries` [n, heads, L, h]. All heads share the `bias`.

    On a CPU, torch's fused kernel makes poor use of bfloat16. Over an image's tokens, plain
    products are two or three times as fast, with as many heads at once as the cache holds.
    """
    length, keys = queries.shape[2], read.keys.shape[2]
    if not (queries.is_cpu and queries.dtype == torch.bfloat16 and keys >= _MANY_KEYS):
        return scaled_dot_product_attention(queries, *read, bias).transpose(1, 2).flatten(2)
    heads, mixed = max(1, _SCORES_IN_CACHE // (length * keys)), []
    parts = (part.split(heads, 1) for part in (queries * queries.shape[3] ** -0.5, *read))
    for some_queries, some_keys, some_values in zip(*parts, strict=True):
        scores = some_queries @ some_keys.mT
        weights = (scores if bias is None else scores + bias).softmax(3)
        mixed.append((weights @ some_values).transpose(1, 2))
    return torch.cat(mixed, 2).flatten(2)


def _by_head(projected: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """[n, L, parts * H] as that many [n, heads, L, h]."""
    return projected.view(*projected.shape[:2], parts, heads, -1).permute(2, 0, 3, 1, 4).unbind()


class VisionAttention(nn.Module):
    """Stands in for the self-attention of one layer of a vision transformer."""

    def __init__(
        self, inputs: Sequence[nn.Linear], output: nn.Linear, heads: int, precision: Precision
    ) -> None:
        super().__init__()
        self.project, self.output = precision.linear(*inputs), precision.linear(output)
        self.heads = heads

    def forward(self, hidden_states: Tensor, **_: object) -> tuple[Tensor, None]:
        queries, *read = _by_head(self.project(hidden_states), 3, self.heads)
        return self.output(attend(queries, KeysValues(*read))), None


class _Residual:
    """How each block of BERT ends: a linear layer, plus the block's input, normalized."""

    def __init__(self, theirs: Any, precision: Precision) -> None:
        self._dense, norm = precision.linear(theirs.dense), theirs.LayerNorm
        self._norm = norm.normalized_shape, norm.weight, norm.bias, norm.eps

    def __call__(self, inner: Tensor, states: Tensor) -> Tensor:
        return torch.layer_norm(states + self._dense(inner), *self._norm)


class SelfAttention:
    """BERT's self-attention block."""

    def __init__(self, theirs: Any, precision: Precision) -> None:
        own, self._end = theirs.self, _Residual(theirs.output, precision)
        self._project = precision.linear(own.query, own.key, own.value)
        self._heads = own.num_attention_heads

    def __call__(
        self, states: Tensor, bias: Tensor, earlier: KeysValues | None = None
    ) -> tuple[Tensor, KeysValues]:
        """The new states, and all that they have read: the `earlier` tokens, and then their own."""
        queries, *own = _by_head(self._project(states), 3, self._heads)
        if earlier is not None:
            own = [torch.cat(pair, 2) for pair in zip(earlier, own, strict=True)]
        read = KeysValues(*own)
        return self._end(attend(queries, read, bias), states), read


class CrossAttention:
    """BERT's block of attention to another sequence."""

    def __init__(self, theirs: Any, precision: Precision) -> None:
        own, self._end = theirs.self, _Residual(theirs.output, precision)
        self._query, self._heads = precision.linear(own.query), own.num_attention_heads
        self._project = precision.linear(own.key, own.value)

    def keys_values(self, other: Tensor) -> KeysValues:
        """The other sequence [n, K, H] as this block reads it."""
        return KeysValues(*(p.contiguous() for p in _by_head(self._project(other), 2, self._heads)))

    def __call__(self, states: Tensor, read: KeysValues, bias: Tensor) -> Tensor:
        (queries,) = _by_head(self._query(states), 1, self._heads)
        return self._end(attend(queries, read, bias), states)


class FeedForward:
    """The last block of a BERT layer."""

    def __init__(self, layer: Any, precision: Precision) -> None:
        self._widen = precision.linear(layer.intermediate.dense)
        self._activate = layer.intermediate.intermediate_act_fn
        self._end = _Residual(layer.output, precision)

    def __call__(self, states: Tensor) -> Tensor:
        return self._end(self._activate(self._widen(states)), states)
