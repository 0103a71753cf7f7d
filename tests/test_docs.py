"""The programs and Python snippets in the manual run."""

import doctest
import re
from pathlib import Path

import pytest

import nmn_lang

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{index}")
        for page in PAGES
        for index, block in enumerate(re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text()))
    ]


@pytest.mark.parametrize("source", blocks("nmn"))
def test_programs_check(source):
    assert nmn_lang.check(source) == []


@pytest.mark.parametrize("code", blocks("pycon"))
def test_python_sessions_print_what_they_show(code, monkeypatch, own_modules):
    monkeypatch.chdir(ROOT)
    test = doctest.DocTestParser().get_doctest(code, {}, "snippet", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./]+\.\w+)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
