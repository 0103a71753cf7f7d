"""A step recorded once as a CUDA graph, and replayed on each batch that has the same shapes."""

import logging
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

from nmn_lang.backend.packing import Packed, staged

T = TypeVar("T")
_log = logging.getLogger(__name__)
_WARM_UPS = 3  # eager steps, in which libraries and the optimizer allocate their state


class CudaGraph:
    """A `torch.cuda.CUDAGraph`, with the side stream that warms it up and captures it."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._graph = torch.cuda.CUDAGraph()

    def warm_up(self, run: Callable[[], Tensor]) -> Tensor:
        """Call `run` on the capture stream, as a warm-up step must be."""
        main = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main)
        try:
            with torch.cuda.stream(self._stream):
                return run()
        finally:
            main.wait_stream(self._stream)

    def record(self, run: Callable[[], Tensor]) -> Tensor:
        """Capture `run` without computing it. Each replay writes to the tensor that is returned."""

        def recorded() -> Tensor:
            with torch.cuda.graph(self._graph, None, self._stream, "thread_local"):
                return run()

        return self.warm_up(recorded)  # which leaves the stream even if the recording fails

    def replay(self) -> None:
        with torch.cuda.device(self._device):
            self._graph.replay()


class Replay(Generic[T]):
    """Calls `step` on packed batches: as a graph where they have the layout of `sample`.

    `step` must read no value back from the device, copy none to it, and keep its state in tensors
    that it changes in place. Other batches run eagerly, as all do if the recording fails.
    """

    def __init__(
        self, step: Callable[[T], Tensor], sample: Packed[T], device: torch.device
    ) -> None:
        self._step, self._device = step, device
        self._inputs: Packed[T] = Packed(sample.layout, sample.buffer.to(device, copy=True))
        self._graph: CudaGraph | None = CudaGraph(device)
        self._output: Tensor | None = None
        self._warm_ups = self.replayed = self.eager_batches = 0

    @property
    def is_preparing(self) -> bool:
        """Whether the step is yet to be recorded."""
        return self._graph is not None and self._output is None

    def __call__(self, batch: Packed[T]) -> Tensor:
        graph = self._graph
        if graph is not None and batch.layout != self._inputs.layout:
            self.eager_batches += 1
        elif graph is not None:
            self._inputs.buffer.copy_(staged(batch.buffer, self._device), non_blocking=True)
            if self._warm_ups < _WARM_UPS:
                self._warm_ups += 1
                return graph.warm_up(self._run).clone()
            if self.is_preparing:
                self._record(graph)
            if self._output is not None:
                graph.replay()
                self.replayed += 1
                return self._output.clone()
        return self._step(batch.to(self._device).unpacked())

    def _run(self) -> Tensor:
        return self._step(self._inputs.unpacked())

    def _record(self, graph: CudaGraph) -> None:
        try:
            self._output = graph.record(self._run)
        except RuntimeError as error:  # what CUDA raises for all that a graph cannot hold
            cause = str(error.__context__ or error).partition("\n")[0]
            _log.warning("the step cannot be a CUDA graph, so it runs eagerly: %s", cause)
            self._graph = None
