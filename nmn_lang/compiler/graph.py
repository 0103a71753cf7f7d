"""The compiler's result for people and tools: the DAG as a networkx graph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from nmn_lang.compiler.checker import ProgramLike, checked
from nmn_lang.compiler.lowering import Dag, lower
from nmn_lang.syntax.program import Program

if TYPE_CHECKING:
    import networkx

Graph: TypeAlias = "networkx.MultiDiGraph[int | str]"


def compile(  # noqa: A001
    program: ProgramLike, *, name: str = "<program>", after: "ProgramLike | Graph | None" = None
) -> Graph:
    """Check a program or source text, and return its frozen DAG. Raises `NmnError`.

    With `after`, a program or its graph, it is compiled as the continuation of that dialog; the
    graph is then of the whole, and earlier nodes keep their ids.

    An edge runs from an input to its user, and its key is the argument's position.

    - The steps are the nodes 0, 1, ..., as in a run's result. Each has `kind` (attention or
      context), `type`, `module`, `text`, and the `round` that first needs it. A subject that is a
      union is made of Or steps after the round's own.
    - "pool1", ... is the pool after that round, if it has a subject; its `kind`, `type` and
      `module` are "pool". Its inputs are the pool before it, the Finds that the round first
      mentions, and its subject. A Refer has one pool as its input, so the graph's size is linear.
    - `graph.graph` has the `program`; in `turns` a (kind, round, step) for each caption, round and
      peek; and in `names` a (name, step) for each let.
    """
    earlier = None
    if after is not None:
        earlier, _ = checked(after if isinstance(after, ProgramLike) else after.graph["program"])
    program, _ = checked(program, name=name, after=earlier)
    whole = earlier + program if earlier else program
    return _graph(lower(whole), whole)


def _graph(dag: Dag, program: Program) -> Graph:
    """Build the networkx graph of a DAG, with one pool node for each round."""
    import networkx  # slow to import, and only this needs it

    graph: Graph = networkx.MultiDiGraph(
        program=program,
        turns=tuple((turn.kind, turn.round, turn.step) for turn in dag.turns),
        names=dag.names,
    )
    pools: dict[int, list[int | str]] = {}  # each round's inputs to its pool node
    for entry in dag.pool:
        if entry.round not in pools:  # a round that reads no map has no pool node
            pools[entry.round] = [f"pool{next(reversed(pools))}"] if pools else []
        pools[entry.round].append(entry.step)

    for index, step in enumerate(dag.steps):
        call = {"module": step.module, "text": step.text, "round": step.round}
        graph.add_node(index, kind=step.signature.output, **call, type=step.signature.type)
    for round_ in pools:
        node = f"pool{round_}"
        graph.add_node(node, kind="pool", module="pool", text=None, round=round_, type="pool")
    inputs: dict[int | str, Sequence[int | str]] = {f"pool{r}": pools[r] for r in pools}
    for index, step in enumerate(dag.steps):
        inputs[index] = [f"pool{dag.pool[step.pool - 1].round}"] if step.pool else step.inputs
    for target, sources in inputs.items():
        for key, source in enumerate(sources):
            graph.add_edge(source, target, key)
    frozen: Graph = networkx.freeze(graph)
    return frozen
