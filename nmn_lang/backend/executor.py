"""The entry to the backend: programs and features in, tensors with gradients out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nmn_lang.backend import inputs
from nmn_lang.backend.calls import Entries, Images, PoolKeys, Trace
from nmn_lang.backend.contract import CheckedModule
from nmn_lang.backend.execute import AnswerEncoder, AnswerHistory, PlanRun
from nmn_lang.backend.fuzzy import FuzzySetModule
from nmn_lang.backend.fuzzy.selections import DerivedModule, Most
from nmn_lang.backend.modules import Modules, Networks, resolve
from nmn_lang.backend.outputs import ProgramOutput, split_trace
from nmn_lang.backend.packing import moved
from nmn_lang.backend.plan import Plan
from nmn_lang.backend.programs import Language, compile_programs
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import Argument
from nmn_lang.backend.values import Candidates, ContextFormat
from nmn_lang.compiler.checker import ProgramLike
from nmn_lang.errors import NmnError
from nmn_lang.signatures import Signature


class Executor(nn.Module):
    """Runs a batch of programs through your modules, one program for each image.

        run = Executor(fuzzy_sets() | {"Find": MyFind()}, encode_text=embed)
        outputs = run(["Count(Find[red])", "Exist(Find[blue])"], features)  # [2, N, D]
        loss = -outputs[0].rounds[0].value[3]  # the first image has three red things
        loss.backward()

    It owns the modules, and `encode_text` if that is one, so `run.parameters()` has all weights.
    Each module is called as `module(calls, *inputs)`, for many calls at once: docs/modules.md has
    the tensor contract.

    Args:
        modules: By name. A `Signature` as the key adds a module to this executor's language alone.
        encode_text: From n strings to their vectors [n, T], for `calls.text`.
        pool_keys: From new pool entries to their keys, for Refer. By default it is the Refer
            module's own `pool_keys` method, or else the mean vector of each entry's texts.
        key_size, context_size: The widths of keys and contexts. Only `run_plan` needs them, and
            only for a plan that runs in turn.
        context_format: For `run_plan` too, if a library's contexts are not plain scores.
    """

    def __init__(
        self,
        modules: Modules,
        *,
        encode_text: Callable[[list[str]], Tensor] | None = None,
        pool_keys: PoolKeys | None = None,
        key_size: int = 0,
        context_size: int = 0,
        context_format: ContextFormat | None = None,
    ) -> None:
        super().__init__()
        found = resolve(modules)
        if not (encode_text is None or callable(encode_text)):
            raise NmnError(f"encode_text must be a function, not {inputs.describe(encode_text)}")
        self.signatures = {network: signature for network, (signature, _) in found.items()}
        self.nets = nn.ModuleDict({network: net for network, (_, net) in found.items()})
        self.context_format = context_format or ContextFormat()
        self.encode_text = encode_text
        if pool_keys is None and "Refer" in self.nets:
            pool_keys = getattr(self.nets["Refer"], "pool_keys", mean_text_keys)
        self.pool_keys, self.key_size, self.context_size = pool_keys, key_size, context_size

    def forward(
        self,
        programs: Sequence[ProgramLike],
        features: Tensor,
        *,
        boxes: Tensor | None = None,
        valid: Tensor | None = None,
        pixels: Tensor | Sequence[Any] | None = None,
    ) -> list[ProgramOutput]:
        """Run `programs[i]`, as text or a `Program`, on `features[i]`. Raises `NmnError`.

        Args:
            features: [B, N, D], a vector for each of an image's N cells or regions.
            boxes: [B, N, 4], or [N, 4] for all: x0, y0, x1, y1 as fractions, for `calls.boxes`.
            valid: [B, N], false where a position is padding. Every map is 0 there.
            pixels: The B images themselves, in any form, for `calls.pixels`.
        """
        images = inputs.image_batch(features, boxes=boxes, valid=valid, pixels=pixels)
        inputs.require_one_each(programs, len(features))
        if not programs:
            return []
        batch, compiled = compile_programs(programs, self._language(has_boxes=boxes is not None))
        checked = {name: _checked(self.nets[name], s) for name, s in self.signatures.items()}
        trace = self.run_plan(
            moved(schedule(batch, every_key=False), features.device),
            images,
            self._text_vectors(batch.arguments, features),
            strings=[argument.text for argument in batch.arguments],
            nets=checked,
        )
        widths = {
            name: net.columns for name, net in checked.items() if isinstance(net, CheckedModule)
        }
        return split_trace(trace, batch, compiled, widths)

    def run_plan(
        self,
        plan: Plan,
        images: Images,
        texts: Tensor,
        *,
        strings: Sequence[str | None] = (),
        history: AnswerHistory | AnswerEncoder | None = None,
        earlier: Trace | None = None,
        replaced: Tensor | None = None,
        candidates: Candidates | None = None,
        nets: Mapping[str, nn.Module] | None = None,
    ) -> Trace:
        """Run a batch that is already scheduled, unchecked. This is internal, and may change.

        Args:
            texts: [arguments, T], a vector for each of the batch's text arguments.
            strings: The same arguments as written.
            history: The answers that enter the pool's keys.
            earlier: The trace of the rounds that the plan leaves out. It is not changed.
            replaced: [steps, N] maps to put in the place of the modules' own; NaN elsewhere.
            candidates: The words of an attribute's columns, by step, if attributes differ in them.
            nets: What to call in the place of this executor's modules.
        """
        run = PlanRun(
            plan,
            nets=Networks(dict(self.nets.items()) if nets is None else nets, self.context_format),
            pool_keys=self.pool_keys,
            key_size=self.key_size,
            context_size=self.context_size,
            context_format=self.context_format,
            candidates=candidates,
            images=images,
            texts=texts,
            strings=strings,
            earlier=earlier,
            replaced=replaced,
        )
        return run.run(history)

    def _language(self, *, has_boxes: bool) -> Language:
        return Language(
            signatures=tuple(self.signatures.values()),
            needs=tuple(
                (k, net.needs) for k, net in self.nets.items() if isinstance(net, DerivedModule)
            ),
            has_fuzzy_most=isinstance(getattr(self.nets, "Most", None), Most),
            has_boxes=has_boxes,
        )

    def _text_vectors(self, arguments: Sequence[Argument], like: Tensor) -> Tensor:
        """[arguments, T], with 0 for a call that reads none. Each distinct text is encoded once."""
        readers = {
            name
            for name, net in self.nets.items()
            if isinstance(net, DerivedModule) or not isinstance(net, FuzzySetModule)
        }
        wanted = [text if signature.network in readers else None for signature, text in arguments]
        strings = [text for text in dict.fromkeys(wanted) if text is not None]
        if self.encode_text is None or not strings:
            return like.new_zeros(len(arguments), 0)
        vectors = self.encode_text(list(strings))
        if not (isinstance(vectors, Tensor) and vectors.ndim == 2 and len(vectors) == len(strings)):
            raise NmnError(
                f"encode_text returned {inputs.describe(vectors)}, "
                f"not [{len(strings)}, T] (strings, text size)"
            )
        row_of = {text: row for row, text in enumerate([None, *strings])}
        table = torch.cat([like.new_zeros(1, vectors.shape[1]), vectors.to(like)])
        return table[[row_of[text] for text in wanted]]


def mean_text_keys(entries: Entries) -> Tensor:  # [e, T]
    """The mean vector of the texts that each entry mentions."""
    texts = entries.texts.index_select(0, entries.argument)
    sums = texts.new_zeros(len(entries.answer), texts.shape[1]).index_add(0, entries.entry, texts)
    counts = torch.zeros_like(sums).index_add(0, entries.entry, torch.ones_like(texts))
    return sums / counts.clamp(min=1)


def _checked(net: nn.Module, signature: Signature) -> nn.Module:
    if isinstance(net, DerivedModule):  # it calls checked ones
        return net
    code = getattr(net.forward, "__code__", None)
    return CheckedModule(net, signature, name=signature.name, file=code.co_filename if code else "")
