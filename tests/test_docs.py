"""The programs, Python snippets and console sessions in the manual run."""

import doctest
import io
import re
import shlex
import subprocess
import sys

import pytest

import nmn_lang
from tests import manual
from tests.manual import PAGES, ROOT


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty checkout, but for the examples."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{index}")
        for page in PAGES
        for index, block in enumerate(manual.blocks(page, language))
    ]


@pytest.mark.parametrize("source", blocks("nmn"))
def test_programs_check(source):
    assert nmn_lang.check(source) == []


@pytest.mark.slow
@pytest.mark.parametrize("code", blocks("pycon"))
def test_python_sessions_print_what_they_show(code, folder):
    test = doctest.DocTestParser().get_doctest(code, {}, "snippet", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```console" in p.read_text()], ids=lambda page: page.name
)
def test_console_sessions_print_what_they_show(
    page, folder, nmn, data, monkeypatch, forget_plugins
):
    """A page's commands run in order, in one folder. `...` stands for any output."""
    (folder / "data").mkdir()
    (folder / "data" / "mnist").symlink_to(data)
    sessions = "".join(manual.blocks(page, "console"))
    for entry in re.split(r"(?m)^\$ ", sessions.replace("\\\n", ""))[1:]:
        command, _, shown = entry.partition("\n")
        program, *arguments = shlex.split(command)
        typed = "".join(re.findall(r"(?m)^nmn> (.*\n)", shown))
        shown = re.sub(r"(?m)^nmn> .*\n", "", shown)
        if program == "python":
            ran = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
            printed = ran.stdout.decode()
        else:
            assert program == "nmn"
            forget_plugins()
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
            ran = nmn(*arguments)
            assert ran.status == ("error: " in shown), ran.err
            printed = ran.err if ran.status else ran.out
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, printed, flags), (command, printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text())
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], target


@pytest.mark.parametrize("code", blocks("python"))
def test_python_snippets_are_cut_from_the_examples(code):
    """Which the console sessions run. `...` stands for a body."""
    starts = [re.sub(r" *(\.\.\..*|#.*)", "", line) for line in code.splitlines()]
    sources = (path.read_text().splitlines() for path in ROOT.glob("examples/**/*.py"))
    assert any(all(any(x.startswith(s) for x in lines) for s in starts) for lines in sources)
