"""The manual sends readers to each benchmark's --help for its method and its usage."""

import ast
import re

import pytest

from tests.manual import PAGES, ROOT, commands

SOURCES = {f"benchmarks/{path.name}": path.read_text() for path in ROOT.glob("benchmarks/*.py")}


@pytest.mark.parametrize("script", sorted(s for s in SOURCES if "__main__" in SOURCES[s]))
def test_help_prints_the_whole_docstring(sh, script):
    docstring = ast.get_docstring(ast.parse(SOURCES[script]), clean=False)
    assert docstring.strip() in sh(["python", script, "--help"]).out


def test_a_benchmark_that_is_run_as_a_file_can_import_the_others():
    """Python then looks in benchmarks/, and only an editable install adds the root."""
    lines = [" ".join(line) for page in PAGES for line in commands(page)]
    named = re.findall(r"python (benchmarks/\w+\.py)", "\n".join([*lines, *SOURCES.values()]))
    importing = {script for script in named if "\nfrom benchmarks" in SOURCES[script]}
    assert importing
    assert {script for script in importing if "sys.path.insert" not in SOURCES[script]} == set()
