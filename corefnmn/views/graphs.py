"""A compiled program as text, Graphviz source, JSON or SVG."""

import json
from collections import defaultdict
from collections.abc import Callable
from html import escape
from pathlib import Path

from corefnmn import files
from nmn_lang.errors import NmnError, printable, shortened
from nmn_lang.graph import Graph
from nmn_lang.printers import spelled

NodeId = int | str
_FILL = {"attention": "#d9ecf8", "context": "#fbe3b8", "pool": "#ececec"}
_CHARACTER, _HEIGHT, _ROW, _GAP = 7.9, 28, 68, 26  # SVG sizes in pixels


def write(graph: Graph, path: Path, force: bool = False) -> None:
    writers: dict[str, Callable[[Graph], str]] = {".svg": as_svg, ".dot": as_dot, ".json": as_json}
    if path.suffix.lower() not in writers:
        raise NmnError(f"cannot tell the format of {path}", hint="end it in .svg, .dot or .json")
    files.refuse_to_overwrite(path, force)
    files.write(path, writers[path.suffix.lower()](graph) + "\n")


def as_text(graph: Graph) -> str:
    """One line for each node, after its inputs."""
    roles = _roles(graph)
    rows = []
    for node in _in_order(graph):
        data = graph.nodes[node]
        inputs = ", ".join(map(_reference, _inputs(graph, node)))
        call = spelled(data["module"], data["text"]) + (f"({inputs})" if inputs else "")
        rows.append((printable(f"{_reference(node):>6} = {call}"), ", ".join(roles[node])))
    width = min(60, max(len(line) for line, _ in rows))
    return "\n".join(f"{line:<{width}}  {role}".rstrip() for line, role in rows)


def as_json(graph: Graph) -> str:
    """networkx's node-link form."""
    turns = [dict(zip(("kind", "round", "step"), t, strict=True)) for t in graph.graph["turns"]]
    program, names = graph.graph["program"].to_infix(), dict(graph.graph["names"])
    data = {
        "directed": True,
        "multigraph": True,
        "graph": {"program": program, "turns": turns, "names": names},
        "nodes": [{"id": node, **graph.nodes[node]} for node in _in_order(graph)],
        "edges": [{"source": s, "target": t, "key": k} for s, t, k in graph.edges(keys=True)],
    }
    return json.dumps(data, indent=1)


def as_dot(graph: Graph) -> str:
    lines = ["digraph program {", '  node [shape=box, style="rounded,filled", fontname=monospace];']
    for node, label in _labels(graph).items():
        quoted = label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        lines.append(
            f'  {node} [label="{quoted}", fillcolor="{_FILL[graph.nodes[node]["kind"]]}"];'
        )
    for source, target in graph.edges():
        lines.append(f"  {source} -> {target}{' [style=dashed]' * _of_pool(source, target)};")
    return "\n".join([*lines, "}"])


def as_svg(graph: Graph) -> str:
    """Drawn here, since Graphviz is a program that most machines lack."""
    labels = _labels(graph)
    widths = {node: len(label) * _CHARACTER + 20 for node, label in labels.items()}
    x, y = _layout(graph, widths)
    shapes = []
    for source, target, key in graph.edges(keys=True):
        fan = (key + 1) / (graph.in_degree(target) + 1) - 0.5
        x0, y0, x1, y1 = x[source], y[source] + _HEIGHT, x[target] + fan * widths[target], y[target]
        # An edge that skips rows swings out to the right, around the nodes in between.
        bow = min(170, (y1 - y0) / 1.6) if y1 - y0 > _ROW else 0
        curve = f"M{x0:.0f} {y0} C{x0 + bow:.0f} {y0 + 30} {x1 + bow:.0f} {y1 - 30} {x1:.0f} {y1}"
        dashes = ' stroke-dasharray="4 3" opacity=".6"' * _of_pool(source, target)
        shapes.append(
            f'<path d="{curve}" fill="none" stroke="#444" marker-end="url(#tip)"{dashes}/>'
        )
    for node, label in labels.items():
        shapes.append(
            f'<rect x="{x[node] - widths[node] / 2:.0f}" y="{y[node]}" width="{widths[node]:.0f}" '
            f'height="{_HEIGHT}" rx="6" fill="{_FILL[graph.nodes[node]["kind"]]}" stroke="#444"/>'
            f'<text x="{x[node]:.0f}" y="{y[node] + 18}">{escape(label)}</text>'
        )
    width = max(x[node] + max(widths[node] / 2, 130) for node in x) + _GAP
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" '
        f'height="{max(y.values()) + _HEIGHT + _GAP}" font-family="monospace" font-size="13" '
        'text-anchor="middle">\n<rect width="100%" height="100%" fill="white"/>\n'
        '<marker id="tip" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto">'
        '<path d="M0 0L8 4L0 8z" fill="#444"/></marker>'
    )
    return "\n".join([head, *shapes, "</svg>"])


def _layout(
    graph: Graph, widths: dict[NodeId, float]
) -> tuple[dict[NodeId, float], dict[NodeId, int]]:
    """Each node's centre and top: a row below its inputs, and as near their middle as fits."""
    order = _in_order(graph)
    level: dict[NodeId, int] = {}
    for node in order:
        level[node] = max((level[source] + 1 for source in graph.predecessors(node)), default=0)
    for node in reversed(order):  # a node with room to spare sinks to just above its first use
        level[node] = min((level[user] - 1 for user in graph.successors(node)), default=level[node])
    rows: dict[int, list[NodeId]] = defaultdict(list)
    for node in order:
        rows[level[node]].append(node)
    x: dict[NodeId, float] = {}
    for _, row in sorted(rows.items()):
        above = {node: [x[source] for source in graph.predecessors(node)] for node in row}
        wanted = {node: sum(xs) / len(xs) for node, xs in above.items() if xs}
        edge = 0.0
        for node in sorted(
            row, key=lambda n: (n not in wanted, isinstance(n, str), wanted.get(n, 0))
        ):
            x[node] = max(wanted.get(node, 0), edge + _GAP + widths[node] / 2)
            edge = x[node] + widths[node] / 2
    return x, {node: _GAP + row * _ROW for node, row in level.items()}


def _in_order(graph: Graph) -> list[NodeId]:
    """Round by round, each ending in its pool node. Inputs come first."""
    return sorted(graph, key=lambda node: (graph.nodes[node]["round"], isinstance(node, str)))


def _inputs(graph: Graph, node: NodeId) -> list[NodeId]:
    edges = sorted(graph.in_edges(node, keys=True), key=lambda edge: edge[2])
    return [source for source, _, _ in edges]


def _reference(node: NodeId) -> str:
    return node if isinstance(node, str) else f"#{node}"


def _of_pool(source: NodeId, target: NodeId) -> bool:
    return isinstance(source, str) or isinstance(target, str)


def _roles(graph: Graph) -> dict[NodeId, list[str]]:
    """The names and statements whose value each node is."""
    roles: dict[NodeId, list[str]] = defaultdict(list)
    for name, step in graph.graph["names"]:
        roles[step].append(f"let {name}")
    for kind, number, step in graph.graph["turns"]:
        roles[step].append(f"round {number}" if kind == "round" else kind)
    return roles


def _labels(graph: Graph) -> dict[NodeId, str]:
    roles = _roles(graph)
    labels = {}
    for node in _in_order(graph):
        data = graph.nodes[node]
        label = spelled(data["module"], data["text"] and shortened(data["text"]))
        if data["kind"] == "pool":
            label = f"pool after round {data['round']}"
        role = f" ({shortened(', '.join(roles[node]))})" if roles[node] else ""
        labels[node] = printable(label + role)
    return labels
