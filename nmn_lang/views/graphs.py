"""A compiled program's graph as text or JSON, and the node order that the drawings use too."""

import json
from collections import defaultdict

from nmn_lang.compiler.graph import Graph
from nmn_lang.errors import printable
from nmn_lang.syntax.printers import spelled

NodeId = int | str  # a step, or a pool node


def as_text(graph: Graph) -> str:
    """List the graph with one line for each node. A node comes after its inputs."""
    roles = roles_of(graph)
    rows = []
    for node in in_order(graph):
        data = graph.nodes[node]
        edges = sorted(graph.in_edges(node, keys=True), key=lambda edge: edge[2])
        inputs = ", ".join(_reference(source) for source, _, _ in edges)
        call = spelled(data["module"], data["text"]) + (f"({inputs})" if inputs else "")
        rows.append((printable(f"{_reference(node):>6} = {call}"), ", ".join(roles[node])))
    width = min(60, max(len(line) for line, _ in rows))
    return "\n".join(f"{line:<{width}}  {role}".rstrip() for line, role in rows)


def as_json(graph: Graph) -> str:
    """The graph as JSON, in networkx's node-link form."""
    turns = [dict(zip(("kind", "round", "step"), t, strict=True)) for t in graph.graph["turns"]]
    program, names = graph.graph["program"].to_infix(), dict(graph.graph["names"])
    data = {
        "directed": True,
        "multigraph": True,
        "graph": {"program": program, "turns": turns, "names": names},
        "nodes": [{"id": node, **graph.nodes[node]} for node in in_order(graph)],
        "edges": [{"source": s, "target": t, "key": k} for s, t, k in graph.edges(keys=True)],
    }
    return json.dumps(data, indent=1)


def in_order(graph: Graph) -> list[NodeId]:
    """The nodes in topological order: round by round, with each round's pool node last."""
    return sorted(graph, key=lambda node: (graph.nodes[node]["round"], isinstance(node, str)))


def roles_of(graph: Graph) -> dict[NodeId, list[str]]:
    """For each node, the `let` names and the statements that have it as their value."""
    roles: dict[NodeId, list[str]] = defaultdict(list)
    for name, step in graph.graph["names"]:
        roles[step].append(f"let {name}")
    for kind, number, step in graph.graph["turns"]:
        roles[step].append(f"round {number}" if kind == "round" else kind)
    return roles


def _reference(node: NodeId) -> str:
    return node if isinstance(node, str) else f"#{node}"
