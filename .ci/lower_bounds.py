"""Prints the lower bounds in pyproject.toml as exact versions, for `pip install`.

    python3 .ci/lower_bounds.py core features lsp

A group is `core`, `build` or an extra. Every requirement must have a bound, but for those of `dev`,
whose versions are in constraints.txt.
"""

import re
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"
BOUNDED = re.compile(r"(?P<name>[\w.-]+)[>=]=(?P<version>[\d.]+)(,<[\d.]+)?")


def pin(requirement: str) -> str:
    """`lark>=1.2,<2` gives `lark==1.2`."""
    match = BOUNDED.fullmatch(requirement)
    if match is None:
        raise SystemExit(f"pyproject.toml: {requirement!r} needs a lower bound, as in lark>=1.2")
    return f"{match['name']}=={match['version']}"


def pins_by_group() -> dict[str, list[str]]:
    stored = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))
    groups = {
        "core": stored["project"]["dependencies"],
        "build": stored["build-system"]["requires"],
        **stored["project"]["optional-dependencies"],
    }
    del groups["dev"]
    return {group: list(map(pin, requirements)) for group, requirements in groups.items()}


if __name__ == "__main__":
    pins = pins_by_group()
    for group in sys.argv[1:]:
        print(*pins[group], sep="\n")
