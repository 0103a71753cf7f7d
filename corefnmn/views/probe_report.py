"""What `nmn probe` prints: each module's accuracy on true inputs, and its worst cases."""

from corefnmn.evaluation.probing.findings import Group, Probe
from nmn_lang.errors import printable, shortened

_WIDTH = 100


def as_text(title: str, probe: Probe) -> str:
    lines = [f"{title}: each module alone, on true inputs, over {probe.images:,} images", ""]
    for name, score in probe.modules.items():
        verdict = "  <- suspect" if name in probe.suspects else ""
        lines.append(f"{name:<9} {score.accuracy:>7.2%} of {score.cases:,} calls{verdict}")
        if score.by != "all":
            lines += _table(f"by {score.by}", score.groups)
        for case in score.worst:
            lines.append(f"  {case.name}, round {case.round}: {case.step} {case.fault}")
            lines += [f"    {case.trace}"] if case.trace else []
    if probe.suspects:
        mark = f"* marks what is surely under {probe.threshold:.0%}"
        lines += ["", f"suspect: {', '.join(probe.suspects)} ({mark})"]
        if {"Find", "Describe"} <= {*probe.suspects}:
            lines.append("Find and Describe both read the image, so suspect the encoder too")
    else:
        lines += ["", f"no module is surely under {probe.threshold:.0%}"]
    return "\n".join(map(printable, lines))


def _table(title: str, groups: tuple[Group, ...]) -> list[str]:
    """The groups' accuracies, as many to a line as fit. A star marks a group that fails."""
    names = [shortened(group.name, 24) for group in groups]
    width = max(map(len, names))
    cells = [
        f"{name:>{width}} {group.accuracy:>6.1%}{'*' if group.fails else ' '} "
        for name, group in zip(names, groups, strict=True)
    ]
    across = max(1, (_WIDTH - 16) // len(cells[0]))
    rows = ["".join(cells[i : i + across]).rstrip() for i in range(0, len(cells), across)]
    return [f"  {'' if i else title:<13} {row}" for i, row in enumerate(rows)]
