"""Programs and data, as editors and word processors save them."""

import json
import shutil

import pytest

import corefnmn
import nmn_lang
from corefnmn import NmnError
from corefnmn.core.config import ModelConfig
from corefnmn.families.classifier.splits import open_split
from corefnmn.io import formats

CLEAN = """# a dialog
let warm = Find["red"] | Find[digits in a yellow background]
Count(warm &
    ~Find[4's])
Refer[them] Find[stroke] And Exist
"""
SAVED = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-le"),
    "UTF-16, big-endian without a BOM": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "tabs": CLEAN.replace(" ", "\t").encode(),
    "non-breaking spaces": CLEAN.replace(" ", "\xa0").encode(),
    "zero-width spaces": CLEAN.replace(" ", " \u200b").encode(),
    "curly quotes": CLEAN.replace('"red"', "“red”").replace("'", "’").encode(),
    "an accent for an apostrophe": CLEAN.replace("'", "´").encode(),
    "no final newline": CLEAN.strip().encode(),
    "two files joined": b"\n".join(part.encode("utf-8-sig") for part in CLEAN.split("\n", 1)),
}


def outcome(rounds):
    steps = (step for round_ in rounds for step in round_["steps"])
    return [r["answer"] for r in rounds], [(s["module"], s.get("attention")) for s in steps]


@pytest.mark.slow
@pytest.mark.parametrize("kind", SAVED)
def test_a_program_gives_what_the_clean_file_gives(nmn, model, grid1, tmp_path, kind):
    (folder := tmp_path / "mes programmes d'été").mkdir()
    (path := folder / "café 1.txt").write_bytes(SAVED[kind])
    image = shutil.copy(grid1, folder / "größe 1.png")
    expected = outcome(model.run(CLEAN, grid1).to_json()["rounds"])
    for _ in range(2):
        ran = nmn("run", path, "--image", image, "--json", "--device", "cpu")
        assert (ran.status, ran.err) == (0, "")
        assert outcome(json.loads(ran.out)["rounds"]) == expected
        assert nmn("fmt", path, "--to", "rpn", "--write").status == 0


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\r\n\t\xc2\xa0# no\r\n"])
def test_an_empty_program_says_so(nmn, grid1, tmp_path, data):
    (path := tmp_path / "prog.txt").write_bytes(data)
    for command in (["check"], ["fmt"], ["graph"], ["run", "--image", grid1]):
        ran = nmn(*command, path)
        assert (ran.status, "prog.txt is empty" in ran.err) == (1, True)


def test_a_chain_of_lets_that_doubles_at_each_link_stays_small(model, grid1, tmp_path):
    links = "".join(f"let a{i + 1} = a{i} {'&|'[i % 2]} a{i}\n" for i in range(100))
    source = f"let a0 = Find[red]\n{links}Count(a100)\nExist(Refer[them] & a100)\n"
    assert len(nmn_lang.compile(source)) < 110
    assert len(nmn_lang.format_source(source, "rpn")) < 2 * len(source)
    result = model.run(source, grid1)
    assert [round_.answer for round_ in result.rounds] == ["six", "yes"]
    result.save_trace(tmp_path / "trace.html")
    assert model.dialog(grid1).run(source).answer == "yes"


def windows(path, line_end=b"\r\n"):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", line_end) + line_end)


def test_json_lines_with_a_bom_crlf_and_blank_lines(write_lines):
    path = write_lines(*[[{"program": f"Exist(Find[{w}])", "answer": "no"}] for w in "abc"])
    clean = open_split(path, "train", ModelConfig())
    windows(path, b"\r\n \r\n")
    again = open_split(path, "train", ModelConfig())
    assert (len(again), again.digest, again.vocabulary) == (3, clean.digest, clean.vocabulary)


def test_a_model_folder_that_an_editor_has_saved(model, grid1, tmp_path):
    model.save(tmp_path)
    for path in tmp_path.glob("*.json"):
        windows(path)
    assert corefnmn.load(tmp_path).run("Count(Find[red])", grid1).answer == "six"


@pytest.mark.parametrize("read", [formats.read_json, lambda path: [*formats.json_items(path, "")]])
def test_json_that_is_cut_anywhere_is_called_truncated(tmp_path, read):
    path, whole = tmp_path / "x.json", b'{"a": [1.5, -2, true, null, "some text"], "b": {}}'
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(NmnError, match=r"x\.json is truncated"):
            read(path)
    path.write_bytes(b'{"a": "\xff", b: 1}')
    with pytest.raises(NmnError, match=r"x\.json is truncated, or is not valid JSON: [^\\]+$"):
        read(path)


def test_a_count_may_be_written_as_a_float(write_lines):
    path = write_lines([{"program": "Count(Find[a])", "answer": 2.0}])
    assert (
        next(open_split(path, "train", ModelConfig()).dialogs([0]).records([0]))["answer"] == "two"
    )
