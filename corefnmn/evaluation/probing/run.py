"""The probe's loop over a split, and the traces of its worst cases."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from corefnmn.core.bound_program import refusal
from corefnmn.core.results import Result
from corefnmn.datasets.ground_truth import Cells, GroundTruth, Positions
from corefnmn.datasets.split import ProbedSplit
from corefnmn.evaluation.probing.cases import Trial, is_fed, traced, trials, with_true_maps
from corefnmn.evaluation.probing.findings import Case, Group, ModuleScore, Probe, fails
from corefnmn.inference.encoded_images import EncodedImage, encode
from corefnmn.inference.network import Network
from corefnmn.inference.reporting import report
from corefnmn.io import files
from corefnmn.io.progress import progress
from nmn_lang.compiler.lowering import lower
from nmn_lang.signatures import Signature, lookup, registered
from nmn_lang.syntax.printers import infix, spelled
from nmn_lang.syntax.program import Program

_log = logging.getLogger(__name__)
_BATCH = 32  # images
_NAMED_CELLS = 3
_UNPLACED = ""  # among the modules whose calls are skipped: `GroundTruth.unplaced`
_GROUPED_BY = {
    "Find": "word",
    "Refer": "distance",
    "Relocate": "direction",
    "Same": "attribute",
    "Count": "count",
    "Describe": "attribute",
}


@dataclass
class _Record:
    """Of one module."""

    cases: Counter[tuple[int, str]] = field(default_factory=Counter)
    right: Counter[tuple[int, str]] = field(default_factory=Counter)
    wrong: list[tuple[Trial, int, GroundTruth]] = field(default_factory=list)  # each with its image


# Draws one case as a page: from a result, the step at fault, a note, and its wrong cells if any.
DrawCase = Callable[[Result, int, str, Cells | None], str]


def probe_modules(
    network: Network,
    examples: ProbedSplit,
    *,
    max_images: int | None,
    threshold: float,
    worst: int,
    traces: str | Path | None,
    draw: DrawCase,
    show_progress: bool,
) -> Probe:
    """As `corefnmn.probe`. Its `modules` are empty if the split has no true maps."""
    count = min(len(examples), max_images or len(examples))
    records: dict[str, _Record] = defaultdict(_Record)
    skipped, size = Counter[str](), min(_BATCH, network.batch_size)
    with progress("probing", count, shown=show_progress) as advance:
        for start in range(0, count, size):
            indices = range(start, min(count, start + size))
            skipped += _probe_images(network, examples, indices, records)
            for record in records.values():
                record.wrong = _worst(record.wrong, worst)
            advance(len(indices))
    if unplaced := skipped.pop(_UNPLACED, 0):
        _log.warning("true maps left out: %d, as the model has no region for a box", unplaced)
    for name, calls in skipped.items():
        reason = "a true map is lacking for an input, or for an entry of the pool"
        _log.warning("calls of %s that are not scored: %d, as %s", name, calls, reason)

    modules, suspects = {}, []
    columns = None if network.config.regions else network.config.grid[1]
    for signature in (s for s in registered() if s.name in records):
        name, record = signature.name, records[signature.name]
        cases = [_case(*wrong, examples, columns) for wrong in record.wrong]
        for place, (trial, image, dialog) in enumerate(record.wrong if traces is not None else ()):
            path = Path(traces or "", f"{name}-{place + 1}.html")
            (encoded,) = _encoded(network, examples, [image])
            files.write(path, _page(encoded, trial, dialog, cases[place], draw))
            cases[place] = replace(cases[place], trace=str(path))
        modules[name] = score = _score(signature, record, cases, threshold)
        if fails(record.right.total(), score.cases, threshold) or any(
            g.fails for g in score.groups
        ):
            suspects.append(name)
    if traces is not None and modules:
        drawn = {Path(c.trace or "") for score in modules.values() for c in score.worst}
        for old in {*Path(traces).glob("*-*.html")} - drawn:  # left by an earlier probe
            name, _, number = old.stem.partition("-")
            if lookup(name) and number.isdecimal():
                old.unlink()
    return Probe(count, threshold, tuple(suspects), modules)


def _probe_images(
    network: Network, examples: ProbedSplit, indices: range, records: dict[str, _Record]
) -> Counter[str]:
    """Returns the calls that have a true map, but not true inputs."""
    known = [index for index in indices if examples.has_ground_truth(index)]
    images = _encoded(network, examples, known) if known else []
    about = [
        (row, dialog)
        for row, index in enumerate(known)
        for dialog in examples.ground_truth(index, positions_of(images[row]))
        if dialog.maps  # it has none if its marks settle no step, or fit no region
    ]
    if not about:
        return Counter()
    rows, dialogs = zip(*about, strict=True)
    forms, modules = {step.signature for d in dialogs for step in d.dag.steps}, network.module_names
    for form in sorted(forms, key=lambda form: form.network):
        if error := refusal(form, modules):
            raise error
    for trial in trials([images[row] for row in rows], dialogs):
        record = records[trial.module]
        record.cases[trial.group] += 1
        record.right[trial.group] += trial.is_right
        if not trial.is_right:
            record.wrong.append((trial, known[rows[trial.dialog]], dialogs[trial.dialog]))
    return Counter({_UNPLACED: sum(dialog.unplaced for dialog in dialogs)}) + Counter(
        dialog.dag.steps[i].module
        for dialog in dialogs
        for i in dialog.maps
        if not is_fed(dialog, i)
    )


def positions_of(image: EncodedImage) -> Positions:
    images, shape = image.encoding.images, image.encoding.map_shape
    boxes = images.boxes[0, : math.prod(shape)].float().cpu().numpy()
    return Positions(boxes, images.features.shape[1])


def _worst(
    wrong: list[tuple[Trial, int, GroundTruth]], count: int
) -> list[tuple[Trial, int, GroundTruth]]:
    """One for each image at most, since a misread cell spoils many calls alike."""
    by_image: dict[int, tuple[Trial, int, GroundTruth]] = {}
    for case in sorted(wrong, key=lambda case: (-round(case[0].error, 2), case[0].round)):
        by_image.setdefault(case[1], case)
    return list(by_image.values())[:count]


def _score(
    signature: Signature, record: _Record, worst: list[Case], threshold: float
) -> ModuleScore:
    groups = tuple(
        Group(key[1], cases, record.right[key] / cases, fails(record.right[key], cases, threshold))
        for key, cases in sorted(record.cases.items())
    )
    by = "word" if signature.reads_text else "answer" if signature.output == "context" else "all"
    total = record.cases.total()
    by = _GROUPED_BY.get(signature.name, by)
    return ModuleScore(total, record.right.total() / total, by, groups, tuple(worst))


def _case(
    trial: Trial, image: int, dialog: GroundTruth, examples: ProbedSplit, columns: int | None
) -> Case:
    """`columns` are the grid's, or None if the positions are regions."""
    step = dialog.dag.steps[trial.step]
    if isinstance(trial.got, str) or isinstance(trial.expected, str):
        fault = f"answered {trial.got}, not {trial.expected}"
    else:
        cells = np.flatnonzero((trial.got > 0.5) != trial.expected).tolist()
        faults = [
            f"{'missed' if trial.expected[i] else 'took'} {_position(i, columns)} "
            f"({trial.got[i]:.2f})"
            for i in cells[:_NAMED_CELLS]
        ]
        more = len(cells) - _NAMED_CELLS
        fault = "; ".join(faults + [f"and {more} more"] * (more > 0))
    program = infix(dialog.program.statements[trial.round - 1])
    label = f"#{trial.step} {spelled(step.module, step.text)}"
    return Case(
        image, trial.round, program, label, round(trial.error, 4), fault, examples.image_name(image)
    )


def _position(place: int, columns: int | None) -> str:
    if columns is None:
        return f"region {place}"
    return f"row {place // columns + 1}, column {place % columns + 1}"


def _page(
    image: EncodedImage, trial: Trial, dialog: GroundTruth, case: Case, draw: DrawCase
) -> str:
    """The dialog up to the case. All maps are true ones, but for its own and those after it."""
    program = Program(dialog.program.statements[: trial.round])
    start = replace(
        dialog, program=program, dag=lower(program), answers=dialog.answers[: trial.round]
    )
    maps = {index: cells for index, cells in dialog.maps.items() if index < trial.step}
    state = with_true_maps(image, start, maps)
    trace = traced([state], [start])
    (reported,) = report([state], trace, [image.network.answer_reader(trace, 0)])
    wrong = None if isinstance(trial.got, str) else (trial.got > 0.5) != trial.expected
    note = f"In round {trial.round}, on true inputs, {case.step} {case.fault}."
    return draw(replace(reported.result, warnings=[]), trial.step, note, wrong)


def _encoded(network: Network, examples: ProbedSplit, indices: Sequence[int]) -> list[EncodedImage]:
    return [image for batch in encode(network, examples.pictures(indices)) for image in batch]
