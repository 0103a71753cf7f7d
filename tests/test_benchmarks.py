"""The benchmarks run and check what they say. Their times are never asserted."""

import json

import pytest
import torch

from benchmarks import english, executor, folded
from benchmarks.workloads import Modules, Workload, mnist_dialog, random_programs, typed_programs

QUICK = ["--quick", "--json", "--dialogs", "3", "--device", "cpu"]


@pytest.mark.parametrize(
    "workload",
    [
        Workload(random_programs(2, 9), 4),
        Workload(typed_programs(), 4),
        Workload(mnist_dialog(), 2, visdial=True),
    ],
)
def test_the_executors_agree_on_the_other_workloads(workload):
    steps = executor.sides(workload, Modules(workload, torch.device("cpu"))).values()
    ours, *others = (step(workload.batch(0))[-500:].exp() for step in steps)
    torch.testing.assert_close(others, [ours, ours], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("wrong", [0, -500])  # a gradient, the answers
def test_a_disagreement_stops_it(monkeypatch, wrong):
    def spoiled(modules, dialogs, step=folded.step):
        result = step(modules, dialogs)
        result[wrong : wrong + 100] += 0.01
        return result

    monkeypatch.setattr(folded, "step", spoiled)
    with pytest.raises(SystemExit, match="disagree"):
        executor.main(QUICK)


def test_peak_memory_counts_what_is_held_at_once():
    def run():
        for _ in range(3):
            torch.zeros(1_000_000).add(1)

    assert executor.peak_bytes(run, torch.device("cpu")) == pytest.approx(8e6, rel=0.05)


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("-\tare all the 4s red?\t~Exist(Find[4] & ~Find[red])", "right"),
        ("-\tare all the 4s red?\tExist(Find[4] & Find[red])", "wrong with no warning"),
        ("-\tare there at least three 4s?\tCount(Find[4]) > 3", "wrong with no warning"),
        ("-\thow many yelow digits?\tCount(Find[red])", "wrong with a warning"),
        ("-\twhere is the 4?\tCount(Find[4])", "declined"),
        ("any 4s?\thow many?\tExist(Find[4]); Count(Find[4])", "right"),
        ("any 4s?\thow many?\tExist(Find[4]); Count(Scene)", "wrong with no warning"),
    ],
)
def test_the_english_benchmark_scores_by_meaning(line, outcome, tmp_path, capsys):
    (tmp_path / "questions.tsv").write_text(f"{line}\n-\thow many 4s?\t-\n")
    english.main(["--questions", str(tmp_path / "questions.tsv"), "--json"])
    assert json.loads(capsys.readouterr().out) == {
        "answerable": {outcome: 1},
        "unanswerable": {"wrong with no warning": 1},
    }
