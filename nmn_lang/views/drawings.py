"""A compiled program as a picture: Graphviz source, or SVG."""

from html import escape
from itertools import groupby

import networkx as nx

from nmn_lang.compiler.graph import Graph
from nmn_lang.errors import printable, shortened
from nmn_lang.syntax.printers import spelled
from nmn_lang.views.graphs import NodeId, in_order, roles_of

_FILL = {"attention": "#d9ecf8", "context": "#fbe3b8", "pool": "#ececec"}
_DASHED = ' stroke-dasharray="4 3" opacity=".6"'
# Sizes in the SVG, in pixels
_CHARACTER_WIDTH, _NODE_HEIGHT, _ROW_PITCH, _GAP = 7.9, 28, 64, 26
_WIDEST_BOW = 400  # how far to the right an edge's control points may lie


def as_dot(graph: Graph) -> str:
    """The graph as Graphviz source."""
    graph = _without_unread_pools(graph)
    lines = ["digraph program {", '  node [shape=box, style="rounded,filled", fontname=monospace];']
    for node, label in _labels(graph).items():
        quoted = label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        fill = _FILL[graph.nodes[node]["kind"]]
        lines.append(f'  {node} [label="{quoted}", fillcolor="{fill}"];')
    for source, target in graph.edges():
        style = " [style=dashed]" if _is_pool_edge(source, target) else ""
        lines.append(f"  {source} -> {target}{style};")
    return "\n".join([*lines, "}"])


def as_svg(graph: Graph) -> str:
    """The graph as SVG, from top to bottom. It needs no Graphviz, which most machines lack."""
    graph = _without_unread_pools(graph)
    labels = _labels(graph)
    widths = {node: len(label) * _CHARACTER_WIDTH + 20 for node, label in labels.items()}
    rows = _rows(graph)
    y = {node: _GAP + number * _ROW_PITCH for number, row in enumerate(rows) for node in row}
    x = _centres(rows, widths)
    shapes = []
    right = max(x[node] + widths[node] / 2 for node in x)
    for target in labels:
        # An edge that skips rows swings out to the right, around the nodes in between.
        bows = [
            (source, min(_WIDEST_BOW, (y[target] - y[source] - _ROW_PITCH) * 1.2))
            for source, _ in graph.in_edges(target)
        ]
        bows.sort(key=lambda pair: x[pair[0]] + pair[1])
        for place, (source, bow) in enumerate(bows, 1):
            x0, y0, y1 = x[source], y[source] + _NODE_HEIGHT, y[target]
            x1 = x[target] + (place / (len(bows) + 1) - 0.5) * widths[target]
            right = max(right, max(x0, x1) + bow * 3 / 4)  # how far the curve reaches
            bend = f"{x0 + bow:.0f} {y0 + 20 + bow / 4:.0f} {x1 + bow:.0f} {y1 - 20 - bow / 4:.0f}"
            dashes = _DASHED if _is_pool_edge(source, target) else ""
            shapes.append(
                f'<path d="M{x0:.0f} {y0} C{bend} {x1:.0f} {y1}" fill="none" stroke="#444" '
                f'marker-end="url(#tip)"{dashes}/>'
            )
    for node, label in labels.items():
        shapes.append(
            f'<rect x="{x[node] - widths[node] / 2:.0f}" y="{y[node]}" width="{widths[node]:.0f}" '
            f'height="{_NODE_HEIGHT}" rx="6" fill="{_FILL[graph.nodes[node]["kind"]]}" '
            'stroke="#444"/>'
            f'<text x="{x[node]:.0f}" y="{y[node] + 18}">{escape(label)}</text>'
        )
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right + _GAP:.0f}" '
        f'height="{max(y.values()) + _NODE_HEIGHT + _GAP}" font-family="monospace" font-size="13" '
        'text-anchor="middle">\n<rect width="100%" height="100%" fill="white"/>\n'
        '<marker id="tip" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto">'
        '<path d="M0 0L8 4L0 8z" fill="#444"/></marker>'
    )
    return "\n".join([head, *shapes, "</svg>"])


def _without_unread_pools(graph: Graph) -> Graph:
    """A copy without the pool nodes that no Refer reads, which would only clutter the picture."""
    nodes = graph.nodes(data=True)
    last = max((data["round"] for _, data in nodes if data["module"] == "Refer"), default=0)
    drawn = graph.copy()
    drawn.remove_nodes_from([n for n, d in nodes if d["kind"] == "pool" and d["round"] >= last])
    return drawn


def _rows(graph: Graph) -> list[list[NodeId]]:
    """The nodes of each row, from the top: round by round, each just above its first use."""
    rows = []
    for _, group in groupby(in_order(graph), lambda node: graph.nodes[node]["round"]):
        nodes = list(group)
        from_last = nx.topological_generations(graph.subgraph(nodes).reverse(copy=False))
        rows += [sorted(row, key=nodes.index) for row in from_last][::-1]
    return rows


def _centres(rows: list[list[NodeId]], widths: dict[NodeId, float]) -> dict[NodeId, float]:
    """Each node's x. A row's nodes stand side by side, and the rows are centred."""
    spans = [sum(widths[node] + _GAP for node in row) for row in rows]
    x = {}
    for row, span in zip(rows, spans, strict=True):
        left = _GAP + (max(spans) - span) / 2
        for node in row:
            x[node] = left + widths[node] / 2
            left += widths[node] + _GAP
    return x


def _is_pool_edge(source: NodeId, target: NodeId) -> bool:
    return isinstance(source, str) or isinstance(target, str)


def _labels(graph: Graph) -> dict[NodeId, str]:
    """Each node's text in the picture, in the order of `in_order`."""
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
