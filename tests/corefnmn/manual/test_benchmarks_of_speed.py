"""The manual's benchmarks of speed run, and check what they say. No time is asserted."""

import json
import re

import pytest
import torch

from tests.manual import each_line

pytestmark = pytest.mark.slow


@each_line("benchmarks/executor.py")
def test_the_executor_benchmark_ends_with_its_ratios(sh, line):
    figures = json.loads(sh(line, "--quick --json --dialogs 3").out.splitlines()[-1])
    for side in ("torchfold", "loop"):
        ratio = figures[f"{side}_ms"] / figures["compiled_ms"]
        assert figures[f"vs_{side}"] == pytest.approx(ratio, rel=0.01)
    for key, name in (("new", "random programs"), ("new_typed", "random typed programs")):
        row = figures["workloads"][name]
        ratio = row["torchfold_ms"] / row["compiled_ms"]
        assert figures[f"{key}_vs_torchfold"] == pytest.approx(ratio, rel=0.01)


@each_line("benchmarks/training.py")
def test_the_training_benchmark_does_not_claim_a_target_that_it_missed(sh, line):
    figures = json.loads(sh(line, "--json --max-steps 2 --large 2").out)
    assert (figures["seconds_to_target"], figures["steps"]) == (None, 2)
    assert figures["evaluation_questions"] == 60
    assert figures["questions_per_second"] > 0


@each_line("benchmarks/dialog.py")
def test_the_dialog_benchmark_measures_programs_and_english(sh, line):
    figures = json.loads(sh(line, "--rounds 4 --json").out)
    assert [len(figures[verb]["megabytes_by_quarter"]) for verb in ("run", "ask")] == [4, 4]


@each_line("benchmarks/startup.py")
def test_the_startup_benchmark_times_each_command(sh, line):
    timed = re.findall(r"(?m)^(.*?) +[\d.]+ s ", sh(line, "--repeats 1 --images 2").out)
    assert timed[-3:] == ["import torch", "nmn run, one image", "nmn run --json, 2 images"]


@each_line("benchmarks/large_images.py", "python -m benchmarks.large_images")
def test_the_benchmark_of_large_images_reads_each_format(sh, line):
    read = re.findall(r"(?m)^(\w+) +\d+ MB", sh(line, "--size 64 48").out)
    assert read[:2] == ["jpg", "png"]


@each_line("benchmarks/playground.py")
def test_the_playground_benchmark_times_rounds_that_were_answered(sh, line):
    timed = re.findall(r"(?m)^(.*?) +[\d.]+ s ", sh(line, "--repeats 1").out)
    assert (timed[0], len(timed)) == ("a round", 4)


@each_line("benchmarks/editor.py")
def test_the_editor_benchmark_finds_the_errors_that_it_made(sh, line):
    _, *rows = sh(line, "--lines 20 --repeats 1").out.splitlines()
    assert [row.split()[-3] for row in rows] == ["0", "1", "2"]


@each_line("benchmarks/clevr_scale.py")
def test_the_clevr_benchmark_converts_both_sizes(sh, line):
    assert [json.loads(row)["questions"] for row in sh(line).out.splitlines()] == [1, 10]


@each_line("benchmarks/visdial_scale.py")
def test_the_visdial_benchmark_prepares_and_trains(sh, line):
    pytest.importorskip("en_core_web_sm")
    rows = map(json.loads, sh(line, "--dialogs 2 --side 2 --steps 1").out.splitlines())
    assert [row["command"] for row in rows] == ["data visdial", "train", "train"]


@each_line("benchmarks/gpu.py")
def test_the_gpu_benchmark_fills_its_column(sh, line, monkeypatch):
    """test_second_device.py runs its other checks."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)  # it turns that off
    printed = sh(line, "--device cpu --small --only digits --only speed").out
    assert re.search(r"digits +agrees", printed)
    assert re.search(r"\| executor against torchfold \| [\d.]+x \|", printed)
    assert "| not reached: " in printed
    assert printed.endswith("all passed on cpu\n")
