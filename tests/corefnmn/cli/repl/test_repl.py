import io
import json
import sys
from itertools import islice

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from corefnmn.cli.repl import lines
from corefnmn.cli.repl.completion import Completions
from corefnmn.cli.repl.session import Session

START = ["how many red digits are there?", "Refer[them] Find[4] And Exist"]


@pytest.fixture
def repl(nmn, grid1, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*typed, options=("--image", grid1, "--json"), encoding="utf-8", newline="\n"):
        data = newline.join(typed).encode(encoding, "surrogateescape")
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        result = nmn("repl", *options)
        assert (result.status, "Traceback" in result.err) == ("error: " in result.err, False)
        objects = list(map(json.loads, result.out.splitlines())) if "--json" in options else []
        result.answers = [r["answer"] for o in objects for r in o["rounds"] if r["answer"]]
        return result

    return run


def test_programs_and_english_share_one_pool(repl):
    typed = "", "# a comment", "what's its background?", "let a = Find[4]", "Count(a)", "a Exist"
    assert repl(*START, *typed).answers == ["six", "yes", "cyan", "one", "yes"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Count(Fnd[red])", "did you mean Find?"),
        ("Count(Find(red))", "square brackets"),
        ("Count(Find[red]", "never closed"),
        ("Count(", "never closed"),
        ("Count(Find[blue]); Count(Find[dog])", "does not know the word 'dog'"),
        ("Find Count", "lacks its text"),
        ("caption Find[blue]", "before the first round"),
        ("who drew it?", "cannot read"),
        ("???", "has no words"),
        ("\udcff\x1b[2J", "\\x1b"),
        (":pol", "did you mean :pool?"),
        (":trace out.txt", "cannot tell the format"),
        (":save .", "cannot write"),
        (":undo twice", "takes nothing after it"),
    ],
)
def test_an_error_neither_ends_it_nor_changes_the_pool(repl, line, message):
    clean = repl(*START, "Describe[background](Refer)", ":pool")
    faulty = repl(*START, line, "Describe[background](Refer)", ":pool")
    assert message in faulty.err
    assert faulty.answers == clean.answers == ["six", "yes", "cyan"]
    assert faulty.out.split("\n")[-2] == clean.out.split("\n")[-2]
    assert clean.err.count("subject of") == 3
    assert faulty.err.endswith(clean.err)
    assert "\x1b" not in faulty.out + faulty.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (":image", ":image takes a FILE"),
        (":image nowhere.png", "cannot read the image"),
        (":imgae other.png", "did you mean :image?"),
    ],
)
def test_a_script_gets_no_answer_about_the_old_image(repl, root, tmp_path, line, message):
    failed = repl(START[0], line, START[0], "Count(Find[4])", ":trace t.html")
    assert (failed.status, failed.answers, message in failed.err) == (1, ["six"], True)
    assert failed.err.count(f"there is no image, as '{line}' failed") == 3
    other = f":image {root}/examples/images/grid2.png"
    assert repl(line, START[0], other, START[0]).answers == ["two"]
    assert repl(START[0], line, ":undo", START[1]).answers == ["six", "yes"]


def test_at_a_terminal_a_failed_image_keeps_the_dialog(model, grid1, capsys):
    session = Session(model, grid1)
    for line in (START[0], ":image nowhere.png", START[1]):
        session.enter(line)
    assert "answer: yes" in capsys.readouterr().out


def test_a_script_exits_with_1_only_after_an_error(repl):
    assert [repl(*typed).status for typed in (START, ["Fnd[4]", *START], [])] == [0, 1, 0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_script_is_read_as_a_program_is(repl, encoding, newline):
    result = repl("# café 上", *START, "", encoding=encoding, newline=newline)
    assert (result.status, result.answers) == (0, ["six", "yes"])


def test_a_piped_line_is_run_before_the_next_is_waited_for():
    chunks = iter([b"one\ntw", b"o\n", None])
    assert list(islice(lines._decoded_lines(chunks), 2)) == ["one", "two"]


def test_a_statement_runs_on_after_an_operator(repl):
    assert repl("Count(", "  Find[red] &  # six of them", "  Find[4]", ")").answers == ["one"]
    assert repl("(Count(Find[red]) >", "  5)").answers == ["yes"]


@pytest.mark.parametrize(
    ("line", "message"),
    [("n > two", "written in digits"), ("~(n > 99999)", "over the limit"), ("1 < m", "name 'm'")],
)
def test_a_faulty_comparison_is_not_taken_for_english(repl, line, message):
    assert message in repl("let n = Count(Find[4])", line).err


def test_pool_and_undo(repl):
    result = repl(":undo", ":pool", *START, "who?", ":undo", ":pool", "Count(Refer[them])")
    assert "nothing to undo" in result.err
    assert "the pool is empty" in result.err
    assert result.err.endswith("round 1  #0    6 cells  subject of Count(Find[red]): six\n")
    assert result.answers == ["six", "yes", "six"]


def test_image_starts_a_new_dialog_and_undo_returns(repl, root):
    other = f":image '{root}/examples/images/grid2.png'"
    result = repl(START[0], other, "Count(Refer)", START[0], ":undo", ":undo", "Count(Refer)")
    assert "nothing to refer to" in result.err
    assert result.answers == ["six", "two", "six"]
    without = repl(START[0], other, START[0], ":quit", START[0], options=["--json"])
    assert ("no image yet" in without.err, without.answers) == (True, ["two"])


def test_save_replays_the_dialog_and_trace_draws_it(repl, nmn, grid1, tmp_path):
    typed = "caption the red digits", "let four = Find[4]", "four", "Count(Find[5])", ":undo"
    more = "is there a 4 among them?", "Describe[style](four)", "what is the digit below it?"
    result = repl(*typed, ":save my dialog.nmn", *more, ":save my dialog.nmn", ":trace t.html")
    replayed = json.loads(nmn("run", "my dialog.nmn", "--image", grid1, "--json").out)
    assert [r["answer"] for r in replayed["rounds"]] == [None, *result.answers[1:]]
    assert result.answers[1:] == ["yes", "flat", "6"]
    assert "# is there a 4 among them?\nExist(" in (tmp_path / "my dialog.nmn").read_text()
    assert (tmp_path / "t.html").read_text().count("<section") == 5


def test_a_file_is_replaced_only_when_asked(repl, tmp_path):
    (tmp_path / "mine.nmn").write_text("precious")
    assert ":save! mine.nmn replaces it" in repl(*START, ":save mine.nmn").err
    assert (tmp_path / "mine.nmn").read_text() == "precious"
    repl(*START, ":save! mine.nmn")
    assert "Count(Find[red])" in (tmp_path / "mine.nmn").read_text()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("Count(re", ["Refer[", "Relocate["]),
        ("Count(Find[s", ["silver]", "salmon]", "stroke]"]),
        ("Describe[b", ["background]"]),
        ("Exist(wa", ["warm"]),
        ("how many viol", ["violet"]),
        (":p", [":pool"]),
    ],
)
def test_completion(model, grid1, typed, offered):
    session = Session(model, grid1)
    session.enter("let warm = Find[red]")
    found = Completions(session).get_completions(Document(typed), CompleteEvent())
    assert [completion.text for completion in found] == offered


def test_a_terminal_has_history_across_sessions_and_survives_ctrl_c(
    model, grid1, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr("prompt_toolkit.output.create_output", lambda **_: DummyOutput())
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text("nonsense\x03Count(Find[red])\r\x04")
        lines.converse(Session(model, grid1))
    assert capsys.readouterr().out.count("answer: six") == 1
    assert list(lines._history().load_history_strings()) == ["Count(Find[red])"]
