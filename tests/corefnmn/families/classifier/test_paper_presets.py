"""Training the `paper` library: its two presets, and the modules that the data leaves out."""

import pytest
import torch

import corefnmn
from nmn_lang import NmnError


@pytest.fixture
def short(tiny):
    return tiny | {"training": tiny["training"] | {"steps": 1, "wordings": 0}}


@pytest.mark.slow
def test_paper_still_names_the_release_preset_for_what_began_with_it(short, data, tmp_path):
    def train(name, preset, **options):
        options = {"config": short} | options
        return corefnmn.train(data, tmp_path / name, preset=preset, **options)

    old = train("old", "paper-release")
    assert train("old", "paper", resume=True, steps=2).config == old.config
    assert train("next", "paper", init=tmp_path / "old").config == old.config
    table = short | {"model": short["model"] | {"equations": "table"}}
    new = train("new", "paper", init=tmp_path / "old", config=table)
    assert (old.config.equations, new.config.equations) == ("release", "table")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "paper-release"])
def test_a_module_is_refused_until_some_data_has_used_it(
    short, write_lines, tmp_path, grid1, preset
):
    def train(name, program, answer, **options):
        path = write_lines([{"program": program, "answer": answer}], name=f"{name}.jsonl")
        corefnmn.train(path, tmp_path / name, config=short, **options)
        return corefnmn.load(tmp_path / name)

    model = train("exist", "Exist(Find[red])", "yes", preset=preset)
    assert len(model.run("Exist(Find[red])", grid1).rounds) == 1
    with pytest.raises(NmnError, match=r"(?s)no Count module.*not trained on any program"):
        model.run("Count(Find[red])", grid1)
    later = ("Count(Find[red])", "two")
    with pytest.raises(NmnError, match="Count has new, random weights"):
        train("frozen", *later, init=tmp_path / "exist", train_only="Find")
    both = train("count", *later, init=tmp_path / "exist")
    assert len(both.run("Exist(Find[red]); Count(Find[red])", grid1).rounds) == 2


@pytest.mark.slow
@pytest.mark.parametrize("library", ["paper", "sets"])
def test_no_module_runs_on_weights_that_nothing_trained(
    short, write_lines, tmp_path, grid1, library
):
    @corefnmn.register("Or")
    class Weighed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.share = torch.nn.Parameter(torch.rand(()))

        def forward(self, calls, a, b):
            return torch.lerp(a, b, self.share)

    path = write_lines([{"program": "Exist(Find[red])", "answer": "yes"}])
    config = short | {"model": short["model"] | {"library": library}}
    model = corefnmn.train(path, tmp_path / "run", config=config, modules={"Or": "Weighed"})
    for module, program in {
        "Relocate": "Relocate[left](Find[red])",
        "Describe": "Describe[color](Find[red])",
        "Refer": "Exist(Find[red]); Refer[it]",
        "Or": "Find[red] | Find[red]",
    }.items():
        with pytest.raises(NmnError, match=f"no {module} module"):
            model.run(program, grid1)
    assert model.run("Exist(Find[red] & ~Find[red])", grid1).rounds
    assert ("Count" in model.config.unused_modules) == (library == "paper")


@pytest.mark.slow
def test_a_module_that_no_image_teaches_is_warned_of(short, write_lines, tmp_path, caplog):
    def asking(module, answer):
        return [{"question": f"{module} red?", "program": f"{module}(Find[red])", "answer": answer}]

    imageless = {"image": None, "split": "train", "rounds": asking("Count", 1)}
    path = write_lines(asking("Exist", "yes"), imageless)
    corefnmn.train(path, tmp_path / "run", preset="paper", config=short)
    assert "only questions without an image use Count" in caplog.text
