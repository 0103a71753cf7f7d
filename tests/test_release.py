"""What a release says of itself: its version, and the lower bounds of its dependencies."""

import json
import re
import runpy

import pytest
import yaml
from packaging.requirements import Requirement

import corefnmn


@pytest.fixture(scope="module")
def lower_bounds(root):
    return runpy.run_path(str(root / ".ci" / "lower_bounds.py"))


def test_the_citation_and_the_editors_extension_have_the_packages_version(root):
    citation = yaml.safe_load((root / "CITATION.cff").read_bytes())
    extension = json.loads((root / "editors" / "vscode" / "package.json").read_text())
    assert citation["version"] == extension["version"] == corefnmn.__version__


@pytest.mark.parametrize(
    ("requirement", "pin"), [("lark>=1.2,<2", "lark==1.2"), ("torchfold==0.1", "torchfold==0.1")]
)
def test_a_lower_bound_becomes_a_pin(lower_bounds, requirement, pin):
    assert lower_bounds["pin"](requirement) == pin


@pytest.mark.parametrize("requirement", ["lark", "lark<2", "lark>1"])
def test_a_dependency_without_a_lower_bound_is_an_error(lower_bounds, requirement):
    with pytest.raises(SystemExit, match="needs a lower bound"):
        lower_bounds["pin"](requirement)


def test_every_lower_bound_is_installed_by_ci(lower_bounds, root):
    """By a round of .ci/lowest, or else for make test, through constraints.txt."""
    rounds = re.findall(r"(?m)^install_lowest (.*)", (root / ".ci" / "lowest").read_text())
    constraints = re.findall(r"(?m)^\w.*", (root / "constraints.txt").read_text())
    untested = [
        pin
        for group, pins in lower_bounds["pins_by_group"]().items()
        for pin in pins
        if group not in " ".join(rounds).split()
        and Requirement(pin) not in map(Requirement, constraints)
    ]
    assert untested == []
