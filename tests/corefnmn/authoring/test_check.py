"""`nmn check --model`, against `nmn run`."""

import json
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("program", "status"),
    [
        ("Count(Relocate[left](Find[the red digits]))", 0),
        ("Count[x](Find[red]); let a = Find[4]", 0),
        ("AtLeast(2, Find[red])", 0),
        ("Exist(Relocate[behind](Find[red]))", 1),
        ("Find[red 4]; Find[~red]; Most[middle](Scene)", 1),
        ("Find Count", 1),
        ("Count(Refer[it])", 1),
        ("Count(Fnd[red])", 1),
        ("Count(Learned(Find[red]))", 1),
        ("Side(Find[red])", 1),
    ],
)
def test_it_refuses_what_run_refuses(nmn, grid1, plugin, program, status):
    given = "-e", program, "--model", "digits", "--plugin", plugin
    checked, ran = nmn("check", *given, "--json"), nmn("run", *given, "--image", grid1)
    assert (checked.status, ran.status, checked.err) == (status, status, "")
    found = [json.loads(line) for line in checked.out.splitlines()]
    assert len(found) == ran.err.count("error:" if status else "warning:")
    assert all(d["message"] in ran.err and d["line"] == 1 for d in found)


def test_json_has_a_line_for_each_diagnostic_of_each_file(nmn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.nmn").write_text("# behind\nExist(Relocate[behind](Find[red]))\n")
    (tmp_path / "b.nmn").write_text("let a = Find[4]")
    (tmp_path / "c.nmn").write_text("Count(Find[4])")
    ran = nmn("check", "a.nmn", "b.nmn", "c.nmn", "d.nmn", "--model", "digits", "--json")
    error, warning, missing = map(json.loads, ran.out.splitlines())
    assert (ran.status, ran.err) == (1, "")
    assert error.pop("hint").startswith("Relocate takes left right above below")
    assert error == {
        "file": "a.nmn",
        "line": 2,
        "column": 7,
        "severity": "error",
        "message": "this model does not know the word 'behind'",
    }
    assert (warning["file"], warning["severity"], warning["hint"]) == ("b.nmn", "warning", None)
    assert (missing["file"], missing["line"], missing["column"]) == ("d.nmn", None, None)
    assert nmn("check", "a.nmn").out == nmn("check", "a.nmn", "--model", "photo").out
    assert nmn("check", "a.nmn", "--json").out == ""


@pytest.mark.slow
def test_no_kind_of_model_needs_torch_for_its_words(root, stored_models):
    code = """if True:
        import sys
        from corefnmn.authoring import dialect, grammar, prompt
        for words in map(dialect.Dialect, sys.argv[1:]):
            prompt.as_prompt(words), grammar.as_gbnf(words)
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code, "photo", *stored_models], check=True, cwd=root)
