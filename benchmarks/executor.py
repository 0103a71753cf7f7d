"""Forward and backward through the same modules and programs, under three executors.

    python benchmarks/executor.py [--quick] [--json] [--device cuda]

One makes a call for each node, one is torchfold (pip install '.[bench]'), and one is our backend.
Each step has new dialogs, as a data set stores them: numbers that stand for parsed statements. The
clock runs from those to the gradients, so it counts each side's lowering and scheduling. Results
and gradients must agree. With --quick, the loop runs only on MNIST Dialog. Without it, all
workloads are run, and the backend's time and memory are measured at ten times each size.
"""

import argparse
import gc
import json
import os
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks import hardware
from benchmarks.workloads import (
    ROUNDS,
    VOCABULARY,
    Modules,
    Workload,
    mnist_dialog,
    random_programs,
    typed_programs,
)
from corefnmn.core.devices import choose_device, has_graphs
from corefnmn.datasets.dialogs import Dialogs
from corefnmn.families.classifier.compiled_batch import CompiledBatch, compile_batch, word_ids
from nmn_lang import NmnError, Program
from nmn_lang.backend.execute import AnswerHistory
from nmn_lang.backend.interpret import interpret
from nmn_lang.backend.packing import moved, pack
from nmn_lang.backend.padding import UNPADDED, Padding, lengthened
from nmn_lang.backend.replay import Replay
from nmn_lang.backend.table import Argument
from nmn_lang.compiler.lowering import lower

Step = Callable[[Dialogs], Tensor]
_TURNS, _BATCHES = 3, 5


def one_call_per_node(modules: Modules, dialogs: Dialogs) -> Tensor:
    answers = torch.from_numpy(dialogs.answer_ids(VOCABULARY.answers)).to(modules.words.device)
    sizes, words = np.bincount(dialogs.dialog).tolist(), modules.words.unbind()
    features, programs = torch.split(modules.features, 1), iter(dialogs.columns.program.tolist())

    @cache
    def embed(argument: Argument) -> Tensor:
        return words[int(word_ids([argument], VOCABULARY)[0])]

    contexts, table, executor = [], modules.answers, modules.executor
    for image, said in zip(dialogs.image, torch.split(answers, sizes), strict=True):
        dag = lower(Program(dialogs.statement(next(programs)) for _ in range(len(said))))
        one = replace(modules.images, features=features[image])
        with modules.precision():
            trace = interpret(dag, executor, one, embed, AnswerHistory(table, said))
        contexts.append(trace.contexts.to(table.dtype))
    return modules.backward(torch.cat(contexts), answers)


def planned(dialogs: Dialogs, padding: Padding = UNPADDED) -> tuple[CompiledBatch, Tensor]:
    compiled = compile_batch(dialogs, VOCABULARY, padding=padding)
    return compiled, lengthened(np.ones(len(dialogs.dialog), np.float32), compiled.plan.rounds)


def executed(modules: Modules, batch: tuple[CompiledBatch, Tensor]) -> Tensor:
    compiled, share = batch
    assert compiled.answers is not None
    texts, heard = (
        modules.words.index_select(0, compiled.words),
        AnswerHistory(modules.answers, compiled.answers),
    )
    with modules.precision():
        trace = modules.executor.run_plan(
            compiled.plan, modules.images, texts, strings=compiled.strings, history=heard
        )
    return modules.backward(trace.contexts, compiled.answers, share)


class Compiled:
    """As in training: on a GPU, plans are padded and the step is replayed as a graph."""

    def __init__(self, modules: Modules, workload: Workload) -> None:
        self._run, self._device = partial(executed, modules), modules.words.device
        self._padding, self._replay = UNPADDED, None
        if has_graphs(self._device):
            self._padding = Padding.covering(lambda n, p: planned(workload.batch(1000 + n), p))
            sample = pack(planned(workload.batch(1000), self._padding))
            self._replay = Replay(self._run, sample, self._device)
            while self._replay.is_preparing:
                self._replay(sample)

    def __call__(self, dialogs: Dialogs) -> Tensor:
        if self._replay is None:
            return self.eagerly(dialogs)
        return self._replay(pack(planned(dialogs, self._padding)))

    def eagerly(self, dialogs: Dialogs) -> Tensor:
        return self._run(moved(planned(dialogs), self._device))

    def counts(self) -> dict[str, int]:
        replay = self._replay
        return {"replayed": replay.replayed, "misfits": replay.eager_batches} if replay else {}


def timed(step: Step, dialogs: Dialogs) -> tuple[float, Tensor]:
    """Milliseconds, until the device has finished."""
    gc.freeze()  # collections then see only what the step itself makes
    start = time.perf_counter()
    result = step(dialogs)
    result[0].item()
    seconds = time.perf_counter() - start
    gc.unfreeze()
    return 1000 * seconds, result


def sides(workload: Workload, modules: Modules) -> dict[str, Step]:
    from benchmarks import folded

    return {
        "compiled": Compiled(modules, workload),
        "torchfold": partial(folded.step, modules),
        "loop": partial(one_call_per_node, modules),
    }


def require_agreement(results: Sequence[Tensor], rounds: int, bf16: bool = False) -> None:
    """With the last result, which has no padding.

    Gradients are checked in float64 alone: in float32, rounding decides near-ties of min and max.
    """
    end, exact = len(results[-1]), results[-1].dtype == torch.float64
    start = end - rounds * len(VOCABULARY.answers)
    answers, gradients = [r[start:end].exp() for r in results], [r[:start] for r in results]
    for *others, expected in (answers, gradients) if exact else (answers,):
        errors = [float(torch.dist(x, expected) / torch.linalg.norm(expected)) for x in others]
        if not all(error < (1e-8 if exact else 1e-2 if bf16 else 1e-4) for error in errors):
            sys.exit(f"the executors disagree, with relative errors of {errors}")


def compare(workload: Workload, device: torch.device, loops: int) -> dict[str, Any]:
    """Medians. The sides take turns on a few batches at a time; the loop, being slow, on fewer."""
    few = replace(workload, dialogs=max(2, workload.dialogs // 16))
    exact = sides(few, Modules(few, device).double()).values()
    require_agreement([step(few.batch(0)) for step in exact], few.dialogs * ROUNDS)

    steps = sides(workload, Modules(workload, device))
    times: dict[str, list[float]] = {name: [] for name in steps}
    for turn in range(_TURNS):
        batches = [workload.batch(1 + turn * _BATCHES + n) for n in range(_BATCHES)]
        results = []
        for name in list(steps)[: 2 + (turn < loops)]:
            runs = [timed(steps[name], b) for b in (batches[-1:] if name == "loop" else batches)]
            times[name] += [ms for ms, _ in runs[1:] or runs]  # the first of several warms up
            results.append(runs[-1][1])
        require_agreement(results, workload.dialogs * ROUNDS, workload.uses_bf16(device))
    medians = {name: median(ms) for name, ms in times.items() if ms}
    ratios = {f"vs_{name}": ms / medians["compiled"] for name, ms in list(medians.items())[1:]}
    figures = {f"{name}_ms": ms for name, ms in medians.items()}
    figures["bits"] = 16 if workload.uses_bf16(device) else 32
    return ratios | figures | cast(Compiled, steps["compiled"]).counts()


def peak_bytes(run: Callable[[], object], device: torch.device) -> int:
    """The most that tensors hold at once on the device, plus the most that Python and numpy do."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop
    tracemalloc.start()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        run()
        tensors = torch.cuda.max_memory_allocated(device) - before
        host = tracemalloc.get_traced_memory()[1]
    else:
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            run()
            host = tracemalloc.get_traced_memory()[1]
        events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
        tensors = max(accumulate(e.nbytes() for e in events if e.name() == "[memory]"))
    tracemalloc.stop()
    return int(tensors + host)


def cost(workload: Workload, device: torch.device, repeats: int) -> dict[str, Any]:
    compiled = Compiled(Modules(workload, device), workload)
    times = [timed(compiled, workload.batch(number))[0] for number in range(1 + repeats)]
    dialogs = workload.batch(1 + repeats)
    size = peak_bytes(partial(compiled.eagerly, dialogs), device)
    return {"compiled_ms": median(times[1:]), "megabytes": size / 1e6, **compiled.counts()}


def _show(rows: Iterable[tuple[str, dict[str, Any]]], as_json: bool) -> dict[str, dict[str, Any]]:
    shown = {}
    for name, row in rows:
        shown[name] = row = {key: float(f"{value:.4g}") for key, value in row.items()}
        figures = "  ".join(f"{key} {value:g}" for key, value in row.items())
        print(f"{name:<32}{figures}", file=sys.stderr if as_json else sys.stdout, flush=True)
    return shown


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="the first three rows, in a minute")
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:N, or auto (the default)")
    parser.add_argument("--dialogs", type=hardware.positive, default=256, help="in a batch (256)")
    options = parser.parse_args(arguments)
    if find_spec("torchfold") is None:
        sys.exit("torchfold is missing: pip install '.[bench]'")
    device, count = choose_device(options.device), options.dialogs
    usual = Workload(mnist_dialog(), count)
    workloads = {
        "MNIST Dialog": usual,
        "random programs": Workload(random_programs(2, 9), count),
        "random typed programs": Workload(typed_programs(), count),
    }
    sizes = {}
    if not options.quick:
        workloads["random programs, 1,000 in all"] = Workload(random_programs(2, 9, 1000), count)
        visdial = Workload(mnist_dialog(), max(2, count // 16), visdial=True)
        workloads["VisDial sizes"] = replace(visdial, bf16=True)
        workloads["VisDial sizes, float32"] = visdial
        sizes = {
            "MNIST Dialog": usual,
            "MNIST Dialog, 10x the dialogs": replace(usual, dialogs=10 * count),
            "MNIST Dialog, 10x the rounds": replace(usual, draw=mnist_dialog(100)),
            "programs of 9 modules": Workload(random_programs(9, 9), count),
            "programs of 90 modules": Workload(random_programs(90, 90), count),
        }
    loops = {"MNIST Dialog": 1} if options.quick else dict.fromkeys(workloads, _TURNS)
    compared = ((name, compare(w, device, loops.get(name, 0))) for name, w in workloads.items())
    rows = _show(compared, options.json)
    scaling = _show(((name, cost(w, device, 5)) for name, w in sizes.items()), options.json)
    about = {
        "new_vs_torchfold": rows["random programs"]["vs_torchfold"],
        "new_typed_vs_torchfold": rows["random typed programs"]["vs_torchfold"],
        "dialogs": count,
        "hardware": hardware.describe(device),
    }
    if options.json:
        print(json.dumps(rows["MNIST Dialog"] | about | {"workloads": rows, "scaling": scaling}))
    else:
        print(about["hardware"])


if __name__ == "__main__":
    try:
        main()
    except NmnError as error:
        sys.exit(str(error))
