"""Reads the manual: its pages, their blocks and inline code, and the commands in those."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/**/*.md")),
]


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def spans(text):
    """The inline code. A table's cell writes a bar as \\|."""
    prose = re.sub(r"(?s)```.*?```", "", text)
    return [" ".join(span.replace("\\|", "|").split()) for span in re.findall("`([^`]+)`", prose)]


def rows(text):
    """The cells of each row of the tables, without their headers."""
    bodies = re.findall(r"(?m)^\|-.*\n((?:\|.*\n)+)", text)
    return [line[2:-1].split(" | ") for body in bodies for line in body.splitlines()]


def section(page, title):
    return re.search(rf"(?ms)^## {re.escape(title)}\n(.*?)(?=^## |\Z)", page.read_text())[1]


def english_examples(page):
    """From its table of questions: a dialog, and the program of its last question.

    A question with a pronoun follows the table's first.
    """
    table = rows(section(page, "English"))
    for asked, program in table:
        question, earlier = re.fullmatch(r'(.*?)(?: \(after "(.*)"\))?', asked).groups()
        earlier = table[0][0] if "Refer" in program else earlier
        yield [earlier, question] if earlier else [question], spans(program)[0]


def split_commands(text):
    """The words of each command of a shell script."""
    lines = re.findall(r"""(?:'[^']*'|"[^"]*"|#.*|[^'"\n#&])+""", text.replace("\\\n", ""))
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def commands(page):
    return split_commands("".join(blocks(page, "sh")))


def script_of(command):
    """The project's file that a command gives to Python, from the root; or None."""
    match command:
        case "python", "-m", module, *_:
            paths = (module.replace(".", "/") + end for end in (".py", "/__main__.py"))
            return next((path for path in paths if (ROOT / path).is_file()), None)
        case "python", path, *_:
            return path
    return None


def each_line(script, otherwise=""):
    """Gives a test, as `line`, each command of the manual that runs this script.

    `otherwise` is the command for a script that the manual need not run.
    """
    lines = [line for page in PAGES for line in commands(page) if script_of(line) == script]
    return pytest.mark.parametrize("line", lines or split_commands(otherwise))
