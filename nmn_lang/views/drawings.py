"""A compiled program as a picture: Graphviz source, or SVG."""

from collections import defaultdict
from html import escape
from itertools import groupby

from nmn_lang.compiler.graph import Graph
from nmn_lang.errors import printable, shortened
from nmn_lang.syntax.printers import spelled
from nmn_lang.views.graphs import NodeId, in_order, roles_of

_FILL = {"attention": "#d9ecf8", "context": "#fbe3b8", "pool": "#ececec"}
_CHARACTER, _HEIGHT, _ROW, _GAP, _BOW = 7.9, 28, 64, 26, 170  # SVG sizes in pixels


def as_dot(graph: Graph) -> str:
    graph = _without_unread_pools(graph)
    lines = ["digraph program {", '  node [shape=box, style="rounded,filled", fontname=monospace];']
    for node, label in _labels(graph).items():
        quoted = label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        fill = _FILL[graph.nodes[node]["kind"]]
        lines.append(f'  {node} [label="{quoted}", fillcolor="{fill}"];')
    for source, target in graph.edges():
        lines.append(f"  {source} -> {target}{' [style=dashed]' * _of_pool(source, target)};")
    return "\n".join([*lines, "}"])


def as_svg(graph: Graph) -> str:
    """Laid out here, since Graphviz is a program that most machines lack."""
    graph = _without_unread_pools(graph)
    labels = _labels(graph)
    widths = {node: len(label) * _CHARACTER + 20 for node, label in labels.items()}
    y = {node: _GAP + row * _ROW for node, row in _rows(graph).items()}
    x = _centres(graph, y, widths)
    shapes = []
    for target in labels:
        # An edge that skips rows swings out to the right, around the nodes in between.
        bows = [
            (source, min(_BOW, (y[target] - y[source] - _ROW) * 1.2))
            for source, _ in graph.in_edges(target)
        ]
        bows.sort(key=lambda pair: x[pair[0]] + pair[1])
        for place, (source, bow) in enumerate(bows, 1):
            x0, y0, y1 = x[source], y[source] + _HEIGHT, y[target]
            x1 = x[target] + (place / (len(bows) + 1) - 0.5) * widths[target]
            bend = f"{x0 + bow:.0f} {y0 + 20 + bow / 4:.0f} {x1 + bow:.0f} {y1 - 20 - bow / 4:.0f}"
            dashes = ' stroke-dasharray="4 3" opacity=".6"' * _of_pool(source, target)
            shapes.append(
                f'<path d="M{x0:.0f} {y0} C{bend} {x1:.0f} {y1}" fill="none" stroke="#444" '
                f'marker-end="url(#tip)"{dashes}/>'
            )
    for node, label in labels.items():
        shapes.append(
            f'<rect x="{x[node] - widths[node] / 2:.0f}" y="{y[node]}" width="{widths[node]:.0f}" '
            f'height="{_HEIGHT}" rx="6" fill="{_FILL[graph.nodes[node]["kind"]]}" stroke="#444"/>'
            f'<text x="{x[node]:.0f}" y="{y[node] + 18}">{escape(label)}</text>'
        )
    width = max(x[node] + widths[node] / 2 for node in x) + _BOW * 3 / 4
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" '
        f'height="{max(y.values()) + _HEIGHT + _GAP}" font-family="monospace" font-size="13" '
        'text-anchor="middle">\n<rect width="100%" height="100%" fill="white"/>\n'
        '<marker id="tip" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto">'
        '<path d="M0 0L8 4L0 8z" fill="#444"/></marker>'
    )
    return "\n".join([head, *shapes, "</svg>"])


def _without_unread_pools(graph: Graph) -> Graph:
    """Pool nodes from the last Refer's round on would only clutter the picture."""
    nodes = graph.nodes(data=True)
    last = max((data["round"] for _, data in nodes if data["module"] == "Refer"), default=0)
    drawn = graph.copy()
    drawn.remove_nodes_from([n for n, d in nodes if d["kind"] == "pool" and d["round"] >= last])
    return drawn


def _rows(graph: Graph) -> dict[NodeId, int]:
    """Each round has a band of rows, and in it each node stands just above its first use."""
    row: dict[NodeId, int] = {}
    top = 0
    for number, group in groupby(in_order(graph), lambda node: graph.nodes[node]["round"]):
        band = list(group)
        for node in band:
            row[node] = max([top, *(row[source] + 1 for source in graph.predecessors(node))])
        for node in reversed(band):
            users = (u for u in graph.successors(node) if graph.nodes[u]["round"] == number)
            row[node] = min((row[user] - 1 for user in users), default=row[node])
        top = 1 + max(row[node] for node in band)
    return row


def _centres(
    graph: Graph, y: dict[NodeId, int], widths: dict[NodeId, float]
) -> dict[NodeId, float]:
    """Each node as near the middle of its inputs in the row above as its neighbours allow."""
    rows: dict[int, list[NodeId]] = defaultdict(list)
    for node, top in y.items():
        rows[top].append(node)
    x: dict[NodeId, float] = {}
    for top, row in sorted(rows.items()):
        above = {n: [x[s] for s in graph.predecessors(n) if y[s] == top - _ROW] for n in row}
        wanted = {node: sum(xs) / len(xs) for node, xs in above.items() if xs}
        edge = 0.0
        for node in sorted(
            row, key=lambda n: (n not in wanted, isinstance(n, str), wanted.get(n, 0))
        ):
            x[node] = max(wanted.get(node, 0), edge + _GAP + widths[node] / 2)
            edge = x[node] + widths[node] / 2
    return x


def _of_pool(source: NodeId, target: NodeId) -> bool:
    return isinstance(source, str) or isinstance(target, str)


def _labels(graph: Graph) -> dict[NodeId, str]:
    roles = roles_of(graph)
    labels = {}
    for node in in_order(graph):
        data = graph.nodes[node]
        label = spelled(data["module"], data["text"] and shortened(data["text"]))
        if data["kind"] == "pool":
            label = f"pool after round {data['round']}"
        role = f" ({shortened(', '.join(roles[node]))})" if roles[node] else ""
        labels[node] = printable(label + role)
    return labels
