import subprocess
import sys

import networkx as nx
import pytest

import nmn_lang
from nmn_lang.compiler.lowering import lower


def modules(source):
    graph = nmn_lang.compile(source)
    return [data["module"] for _, data in graph.nodes(data=True) if data["kind"] != "pool"]


def inputs(graph, node):
    return {key: source for source, _, key in graph.in_edges(node, keys=True)}


def pool(source):
    dag = lower(nmn_lang.parse(source))
    return [
        (
            entry.round,
            entry.step,
            entry.is_subject,
            [dag.steps[i].text for i in dag.mentions(entry)],
        )
        for entry in dag.pool
    ]


def test_the_graph_is_frozen_and_edge_keys_are_positions():
    graph = nmn_lang.compile("let a = Find[a]; (a & a) | Find[b]")
    assert isinstance(graph, nx.MultiDiGraph)
    assert nx.is_frozen(graph)
    assert inputs(graph, 1) == {0: 0, 1: 0}
    assert inputs(graph, 3) == {0: 1, 1: 2}


def test_exclude_is_lowered():
    graph = nmn_lang.compile("Exclude[a](Find[b]); Find[a] & ~Find[b]")
    assert [graph.nodes[n]["module"] for n in graph] == ["Find", "Find", "Not", "And"]
    assert graph.nodes[inputs(graph, 3)[0]]["text"] == "a"


@pytest.mark.parametrize(
    ("source", "module", "count"),
    [
        ("Count(~Find[a]); Exist(~Find[a])", "Not", 1),
        ("Count(Find[a]); Count(Find[a])", "Count", 1),
        ("caption Find[a]; Count(Refer & Refer[it])", "Refer", 1),
        ("caption Find[a]; Count(Refer); Count(Refer)", "Refer", 2),
        ("caption Find[a]; let x = Refer; Count(x); Count(x)", "Refer", 1),
        ("Count(~Find & ~Find)", "Not", 2),
        ("Describe(Find[a]); Describe(Find[a])", "Describe", 2),
    ],
)
def test_what_is_merged(source, module, count):
    assert modules(source).count(module) == count


def test_each_refer_reads_the_pool_node_before_it():
    graph = nmn_lang.compile("caption Find[a]; let x = Refer; Count(Find[b]); Count(x & Refer)")
    refers = [node for node, module in graph.nodes(data="module") if module == "Refer"]
    assert [inputs(graph, node) for node in refers] == [{0: "pool0"}, {0: "pool1"}]
    assert inputs(graph, "pool2")[0] == "pool1"


def test_the_graph_of_a_long_dialog_is_linear():
    graph = nmn_lang.compile("caption Find[a];" + "Count(Refer);" * 1000)
    assert graph.number_of_nodes() == 3002
    assert graph.number_of_edges() == 4002


def test_the_pool_holds_first_mentions_and_subjects():
    assert pool("Count(Find[a]); Describe[c](Find[a] & Find[b])") == [
        (1, 0, False, ["a"]),
        (1, 0, True, ["a", None]),
        (2, 2, False, ["b"]),
        (2, 3, True, ["a", "b", "c"]),
    ]


def test_peeks_and_unused_names_leave_the_pool_alone():
    assert pool("Find[a]; let x = Find[b]; caption Find[c]") == [
        (0, 2, False, ["c"]),
        (0, 2, True, ["c"]),
    ]


def test_a_names_finds_are_mentioned_by_each_round_that_uses_it():
    entries = pool("let x = Find[a]; Count(Find[b]); Count(x); Exist(~x)")
    assert [r for r, _, is_subject, texts in entries if is_subject and "a" in texts] == [2, 3]
    assert [r for r, _, is_subject, texts in entries if not is_subject and "a" in texts] == [2]


def subjects(source):
    """Each round's subject, in infix."""
    dag, trees = lower(nmn_lang.parse(source)), []
    for step in dag.steps:
        trees.append(nmn_lang.Node(step.module, [trees[i] for i in step.inputs], step.text))
    return {e.round: str(nmn_lang.Program([trees[e.step]])) for e in dag.pool if e.is_subject}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Count(Find[a]) > 2", {1: "Find[a]"}),
        ("Count(Find[a]) > Count(~Find[b])", {1: "Find[a] | ~Find[b]"}),
        ("Count(Find[a]) > 1 & ~Exist(Find[a])", {1: "Find[a]"}),
        (
            "let n = Count(Find[a]); Exist(Scene); n; n < 2",
            {1: "Scene", 2: "Find[a]", 3: "Find[a]"},
        ),
        ("2 > 1; Count(Scene); 3", {2: "Scene"}),
        ("1 > 0; More(Find[a], Find[b])", {2: "Find[a]"}),
    ],
)
def test_a_subject_is_the_union_of_the_maps_that_a_round_reads(own_modules, source, expected):
    assert subjects(source) == expected


def test_a_named_context_gives_no_answer_and_filter_adds_nothing_to_the_pool():
    assert pool("let n = Count(Find[a]); Exist(Filter[b](Scene))") == [(1, 3, True, ["b", None])]


def test_a_round_that_reads_no_map_has_no_pool_node():
    graph = nmn_lang.compile("Count(Find[a]); Refer; 2 > 1; Count(Refer)")
    refers = [node for node, module in graph.nodes(data="module") if module == "Refer"]
    assert [inputs(graph, node) for node in refers] == [{0: "pool1"}] * 2
    assert [graph.nodes[node]["round"] for node in refers] == [2, 3]
    assert inputs(graph, "pool3")[0] == "pool1"


def test_each_node_has_a_kind_and_a_type():
    graph = nmn_lang.compile("~(Count(~Scene) > 2)")
    assert [(d["module"], d["kind"], d["type"]) for _, d in graph.nodes(data=True)] == [
        ("Scene", "attention", "attention"),
        ("Not", "attention", "attention"),
        ("Count", "context", "number"),
        ("2", "context", "number"),
        ("Greater", "context", "truth"),
        ("Not", "context", "truth"),
        ("pool", "pool", "pool"),
    ]


def test_the_union_under_a_name_is_made_once():
    truths = " | ".join(f"Exist(Find[w{i}])" for i in range(100))
    dag = lower(nmn_lang.parse(f"let t = {truths}\n" + "~t\n" * 100))
    assert len(dag.steps) == 299 + 1 + 99


def test_a_continuation_compiles_as_the_whole_does():
    first = nmn_lang.compile("let x = Find[a]; Count(x)")
    whole = nmn_lang.compile("let x = Find[a]; Count(x); Exist(Refer & x)")
    for after in (first, first.graph["program"]):
        assert nx.utils.graphs_equal(nmn_lang.compile("Exist(Refer & x)", after=after), whole)


def test_the_language_imports_neither_torch_nor_the_model():
    code = (
        "import sys, nmn_lang, nmn_lang.strategies; nmn_lang.compile('Find Count');"
        "sys.exit(bool({'torch', 'corefnmn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_let_is_not_stored_again_for_each_round_that_uses_it():
    finds = " | ".join(f"Find[w{i}]" for i in range(100))
    dag = lower(nmn_lang.parse(f"let a = {finds}\n" + "Count(a)\n" * 100))
    assert sum(len(entry.written) + len(entry.named) for entry in dag.pool) == 300
    assert len(dag.mentions(dag.pool[-1])) == 101
