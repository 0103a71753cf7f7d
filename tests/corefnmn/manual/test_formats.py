"""The manual's examples of files are what the product reads and writes."""

import json
import re

from corefnmn.core.model_folder import find_folder
from corefnmn.datasets.jsonl import records
from corefnmn.families.photo import settings
from tests.manual import PAGES, ROOT, blocks

DOCS = ROOT / "docs"
RUN = {"sh", "console", "pycon", "python", "nmn"}  # by test_pages.py and tests/test_docs.py


def test_no_block_is_of_a_kind_that_no_test_reads():
    opened = ((p.name, re.findall(r"(?s)```(\w*)\n.*?```", p.read_text())) for p in PAGES)
    assert sorted((name, kind) for name, kinds in opened for kind in kinds if kind not in RUN) == [
        ("architecture.md", "text"),  # a drawing
        ("commands.md", "json"),
        ("editors.md", "lua"),  # its command is in test_inline_code.py
        ("formats.md", "text"),
        ("own-data.md", "json"),
        ("photo.md", "json"),
    ]


def as_shown(value, shown):
    """Without what the manual cuts, and with its numbers where they are near."""
    match value, shown:
        case dict(), dict():
            return {key: as_shown(part, shown.get(key)) for key, part in value.items()}
        case list(), [*start, "..."]:
            return [*as_shown(value[: len(start)], start), "..."]
        case list(), list() if len(value) == len(shown):
            return list(map(as_shown, value, shown))
        case float(), float() if abs(value - shown) < 0.01:
            return shown
    return value


def test_the_json_of_a_run(nmn, grid1):
    (shown,) = map(json.loads, blocks(DOCS / "commands.md", "json"))
    ran = nmn("run", "-e", shown["rounds"][0]["program"], "--image", grid1, "--json")
    assert as_shown(json.loads(ran.out), shown) == shown | {"image": grid1}


def test_the_lines_of_dialogs_and_of_objects(write_lines, grid1, caplog):
    shown = blocks(DOCS / "own-data.md", "json") + blocks(DOCS / "formats.md", "text")
    path = write_lines(*(json.loads(line) | {"image": grid1} for line in shown))
    stored = records.read(path, "train")
    assert [round_.answer for round_ in stored.records[0].rounds] == ["two", "no"]
    assert [len(things) for things in stored.objects.values()] == [2]
    assert caplog.messages == []


def test_the_config_of_a_photo_model(tmp_path):
    (shown,) = blocks(DOCS / "photo.md", "json")
    (tmp_path / "config.json").write_text(shown)
    own, built_in = (settings.read(find_folder(model)) for model in (tmp_path, "photo"))
    assert (own.detector, own.vqa) == (json.loads(shown)["model"]["detector"], built_in.vqa)
