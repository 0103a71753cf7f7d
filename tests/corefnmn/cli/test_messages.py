"""What commands say of settings that are given twice, and of results that may puzzle."""

import json
import re

import pytest


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('{"training": {"steps": 1}, "model": {}, "training": {"batch_size": 2}}', "training"),
        ('{"training": {"steps": 1, "steps": 2}}', "steps"),
    ],
)
def test_a_repeated_key_in_a_config_is_named(nmn, write_lines, tmp_path, text, key):
    (config := tmp_path / "config.json").write_text(text)
    data = write_lines([{"program": "Exist(Find[red])", "answer": "yes"}])
    ran = nmn("train", data, "--out", tmp_path / "run", "--config", config)
    assert (ran.status, f"config.json: the key '{key}' is given twice" in ran.err) == (1, True)


def test_so_is_one_in_a_line_of_data(nmn, write_lines):
    data = write_lines('{"image": "a.png", "split": "train", "rounds": [], "rounds": []}')
    assert "data.jsonl:1: the key 'rounds' is given twice" in nmn("data", "show", data).err


def test_so_is_a_module_with_two_networks(nmn, grid1):
    ran = nmn("run", "-e", "Find[4]", "--image", grid1, "--module", "Or=A", "--module", "Or=B")
    assert (ran.status, "gives Or two networks" in ran.err) == (2, True)


def test_a_faint_runner_up_has_no_exponent(nmn, grid1):
    shown = nmn("ask", "how many red digits are there?", "--top", 5, "--image", grid1).out
    assert ("<0.001 " in shown, re.search(r"\de-\d", shown)) == (True, None)


def test_a_probe_says_why_it_drew_nothing(nmn, write_lines, grid1, tmp_path):
    red = [[1, 0, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0], [1, 0, 0, 1]]
    rounds = [{"program": "Count(Find[red])", "answer": 6, "maps": {"Find[red]": red}}]
    data = write_lines({"image": grid1, "split": "valid", "rounds": rounds})
    assert "pages, as no case is wrong" in nmn("probe", data, "--traces", tmp_path / "pages").err


@pytest.mark.slow
def test_a_barely_trained_model_is_told_how_to_go_on(nmn, write_lines, tiny, tmp_path):
    (config := tmp_path / "config.json").write_text(json.dumps(tiny))
    data = write_lines([{"program": "Exist(Find[red])", "answer": said} for said in ("yes", "no")])
    ran = nmn("train", data, "--out", tmp_path / "run", "--config", config, "--max-steps", 1)
    assert "train longer, give --resume --steps 500 in the place of --max-steps" in ran.err
