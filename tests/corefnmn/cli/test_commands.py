import io
import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import pytest

DIALOG = "# a dialog\nFind[red] Count  # six\nlet x = Refer & Find[4]\nDescribe[color](x)\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, grid1):
    monkeypatch.chdir(tmp_path)
    Path("prog.txt").write_text(DIALOG)
    shutil.copy(grid1, "x.png")


def test_run_shows_programs_maps_and_answers(nmn):
    result = nmn("run", "prog.txt", "--image", "x.png")
    assert (result.status, result.err) == (0, "")
    assert result.out.split("\n")[:8] == [
        "x.png",
        "",
        "round 1: Count(Find[red])",
        "  #0 Find[red]",
        "  ██ ·  ██ ██",
        "  ·  ·  ·  ██",
        "  ·  ·  ·  ·",
        "  ██ ·  ·  ██",
    ]
    assert "answer: six  (confidence " in result.out
    assert "#4 And(#2, #3)" in result.out
    assert "to #0 of round 1 (Count(Find[red]): six)" in result.out


def test_a_folder_runs_in_order_past_a_broken_image(nmn):
    Path("images").mkdir()
    for name in ("c.PNG", "a.png"):
        shutil.copy("x.png", f"images/{name}")
    Path("images/b.png").write_bytes(Path("x.png").read_bytes()[:300])
    Path("images/notes.txt").write_text("passed over")
    result = nmn("run", "prog.txt", "--image", "images", "--image", "x.png", "--json")
    names = [json.loads(line)["image"] for line in result.out.splitlines()]
    assert (result.status, names) == (1, ["images/a.png", "images/c.PNG", "x.png"])
    assert result.err.count("error") == result.err.count("images/b.png") == 1


def test_warnings_go_to_stderr_and_into_the_json(nmn):
    result = nmn(
        "run", "-e", "Count[x](Find[red]); Count(Refer[blue])", "--image", "x.png", "--json"
    )
    assert result.status == 0
    assert result.err.count("warning:") == len(json.loads(result.out)["warnings"]) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_standard_input_in_any_usual_encoding(nmn, monkeypatch, encoding):
    data = DIALOG.replace("\n", "\r\n").encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert nmn("fmt", "-").out == nmn("fmt", "prog.txt").out != ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run -e Fnd[red] --image x.png", "<program>:1:1: error: unknown module"),
        ("run -e Find[dog] --image x.png", "--model photo"),
        ("run -e Find --image x.png", "Find lacks its text"),
        ("run missing.txt --image x.png", "cannot read missing.txt: no such file"),
        ("run Find[red] --image x.png", "put -e before it"),
        ("run x.png --image x.png", "not UTF-8"),
        ("run . --image x.png", "is a directory"),
        ("run prog.txt --image missing.png", "missing.png: no such file"),
        ("run prog.txt --image prog.txt", "not an image"),
        ("run prog.txt --image x.png --model digit", "did you mean digits?"),
        ("run prog.txt --image x.png --model .", "not a model folder"),
        ("run prog.txt --image x.png --device gpu", "unknown device"),
        ("graph prog.txt -o graph.pdf", ".svg, .dot or .json"),
        ("graph prog.txt -o prog.txt/graph.svg", "not a directory"),
        (f"eval {'x' * 300}", "too long"),
        ("run prog.txt --image x.png --model x.png", "a model is a folder"),
        ("fmt -e ~Count(Find)", "needs an attention"),
        ("modules --model nowhere", "no model at nowhere"),
        ("eval nowhere", "no data set at nowhere"),
        ("eval prog.txt", "is no data set"),
        ("train nowhere --out run", "no data set at nowhere"),
        ("data mnist-dialog --out set --mnist nowhere", "no folder nowhere"),
    ],
)
def test_bad_input_gets_one_message(nmn, arguments, message):
    result = nmn(*arguments.split())
    assert (result.status, result.out, result.err.count("error:")) == (1, "", 1)
    assert message in result.err


@pytest.mark.parametrize(
    "arguments",
    [
        "check",
        "run prog.txt",
        "run prog.txt -e Find[4] --image x.png",
        "fmt prog.txt --to lisp",
        "fmt -e Find --write",
        "fmt prog.txt prog.txt",
    ],
)
def test_bad_usage(nmn, arguments):
    assert nmn(*arguments.split()).status == 2


def test_check_goes_through_every_file(nmn):
    Path("bad.txt").write_text("Fnd[a]\nFind[b] And\n")
    Path("unused.txt").write_text("let a = Find\nFind")
    result = nmn("check", "bad.txt", "prog.txt", "unused.txt")
    assert (result.status, result.out) == (1, "prog.txt: ok\nunused.txt: ok\n")
    assert [line[:20] for line in result.err.split("\n") if ".txt" in line] == [
        "bad.txt:1:1: error: ",
        "bad.txt:2:9: error: ",
        "unused.txt:1:5: warn",
    ]
    assert nmn("check", "unused.txt").status == 0


def test_fmt_checks_and_writes(nmn):
    assert nmn("fmt", "prog.txt", "--to", "rpn", "--check").status == 1
    assert Path("prog.txt").read_text() == DIALOG
    assert nmn("fmt", "prog.txt", "--to", "rpn", "--write").status == 0
    assert Path("prog.txt").read_text() == (
        "# a dialog\nFind[red] Count  # six\nlet x = Refer Find[4] And\nx Describe[color]\n"
    )
    assert nmn("fmt", "prog.txt", "--to", "rpn", "--check").status == 0


def test_repeated_programs_are_lines_and_keep_their_forms(nmn):
    assert (
        nmn("fmt", "-e", "Find  Count", "-e", "Exist( Refer )").out == "Find Count\nExist(Refer)\n"
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_stdout_is_one_message():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "corefnmn", "fmt", "prog.txt"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert result.stderr == "error: cannot use the output: no space left on device\n"


def test_fmt_leaves_a_bad_file_as_it_is(nmn):
    Path("prog.txt").write_text(DIALOG + "Fnd[a]")
    assert nmn("fmt", "prog.txt", "--write").status == 1
    assert Path("prog.txt").read_text() == DIALOG + "Fnd[a]"


def test_graph_as_text_and_json(nmn):
    lines = [" ".join(line.split()) for line in nmn("graph", "prog.txt").out.splitlines()]
    assert lines[1:4] == ["#1 = Count(#0) round 1", "pool1 = pool(#0, #0)", "#2 = Refer[it](pool1)"]
    assert nmn("graph", "prog.txt", "-o", "g.json").status == 0
    graph = nx.node_link_graph(json.loads(Path("g.json").read_text()), edges="edges")
    assert (len(graph), graph.has_edge(3, 4, 1)) == (len(lines), True)
    assert nmn("graph", "prog.txt", "-o", "g.json").status == 1
    assert nmn("graph", "prog.txt", "-o", "g.json", "--force").status == 0


def test_users_text_stays_text(nmn):
    source = 'Find[<script>&"\\N\x1b]'
    for name in ("g.svg", "g.dot"):
        assert nmn("graph", "-e", source, "-o", name).status == 0
    labels = [e.text for e in ElementTree.parse("g.svg").iter() if e.tag.endswith("text")]
    assert labels == ['Find[<script>&"\\\\N\\x1b] (peek)']
    assert r'label="Find[<script>&amp;\"\\\\N\\x1b] (peek)"' in Path("g.dot").read_text()
    assert "\x1b" not in nmn("graph", "-e", source).out
    shutil.copy("x.png", "[red]\x1b.png")
    shown = nmn("run", "-e", "Count[[bold\\]\x1b](Find[red])", "--image", "[red]\x1b.png")
    assert "[red]\\x1b.png" in shown.out
    assert "Count[[bold\\]\\x1b]" in shown.out
    assert "\x1b" not in shown.out + shown.err


def test_modules_lists_signatures_and_words(nmn):
    listing = nmn("modules").out
    assert "And(a, b), a & b" in listing
    assert "left right above below" in listing
    modules = {m["name"]: m for m in json.loads(nmn("modules", "--json").out)["modules"]}
    assert len(modules) == 17
    assert modules["Exclude"]["words"] == modules["Find"]["words"] != []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--help", 0),
        ("--version", 0),
        ("check prog.txt", 0),
        ("fmt prog.txt", 0),
        ("graph prog.txt", 0),
        ("modules", 0),
        ("run -e Find[dog] --image x.png", 1),
    ],
)
def test_what_needs_no_network_imports_no_torch(arguments, status):
    command = [sys.executable, "-X", "importtime", "-m", "corefnmn", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "lark" in imported, "torch" in imported) == (status, True, False)


@pytest.mark.parametrize(
    "command",
    [
        "run prog.txt --image x.png --trace ./x.png",
        "graph prog.json -o prog.json",
        "eval data --predictions data/mnist-dialog.h5",
        "eval data/mnist-dialog.h5 --model model --predictions model/config.json",
        "eval data --predictions same.json --ranks-out same.json",
    ],
)
def test_not_even_force_writes_over_what_the_command_uses(nmn, model, data, command):
    shutil.copytree(data, "data"), shutil.copy("prog.txt", "prog.json"), model.save("model")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    result = nmn(*command.split(), "--force")
    assert (result.status, "this command also uses it" in result.err) == (1, True)
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*")}


def test_a_second_image_is_not_taken_for_a_question(nmn):
    result = nmn("ask", "is there a 4?", "--image", "x.png", "x.png")
    assert (result.status, "repeat --image" in result.err) == (2, True)
