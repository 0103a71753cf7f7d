"""What goes wrong while a first module is written and trained, and how each is put right."""

import pytest
from torch import nn

import corefnmn
import nmn_lang
from corefnmn import NmnError, Signature, register


def register_gate(signature, width=1):
    @register(signature)
    class Gate(nn.Module):
        def __init__(self, sizes):
            super().__init__()
            self.score = nn.Linear(sizes.features, width)

        def forward(self, calls, a):
            return a * self.score(calls.features).squeeze(2).sigmoid()


def train(data, out, module):
    return corefnmn.train(data, out, init="digits", train_only=[module], steps=1, device="cpu")


@pytest.mark.parametrize(
    ("signature", "call", "question"),
    [
        (Signature("Over", 1, text="needed"), "Over[2]", "how many digits are over 5?"),
        (Signature("Beside", 1), "Beside", "how many digits are next to a 4?"),
    ],
)
def test_a_module_may_be_named_like_a_shorthand(
    signature, call, question, write_lines, tmp_path, grid1, caplog
):
    register_gate(signature)
    data = write_lines([{"program": f"Count({call}(Find[red]))", "answer": 1}])
    train(data, tmp_path / "run", signature.name)
    assert f"the generator has its own {signature.name}" in caplog.text
    model = corefnmn.load(tmp_path / "run", "cpu")
    assert model.run(f"Count({call}(Scene))", grid1).rounds[0].steps[1].module == signature.name
    assert model.ask("how many red digits are there?", grid1).answer == "six"
    assert any("misread" in w or "no program" in w for w in model.ask(question, grid1).warnings)


def test_a_run_that_failed_at_its_first_step_is_repeated(write_lines, tmp_path, forget_plugins):
    data, out = write_lines([{"program": "Count(Gate(Scene))", "answer": 1}]), tmp_path / "run"
    register_gate(Signature("Gate", 1), width=3)
    with pytest.raises(NmnError, match=r"Gate failed(?s:.*)N = 16 positions, D = 128 features"):
        train(data, out, "Gate")
    forget_plugins()
    register_gate(Signature("Gate", 1))
    train(data, out, "Gate")
    with pytest.raises(NmnError, match=r"not empty(?s:.*)--resume"):
        train(data, out, "Gate")

    forget_plugins()
    register_gate(Signature("Gate", 1), width=3)
    with pytest.raises(NmnError, match="if the layers of Gate have changed"):
        corefnmn.load(out)


@pytest.mark.parametrize("program", ["Count(Loopy(Scene))", "Scene Loopy Count", "Loopy[x](Scene)"])
def test_an_unknown_module_may_lack_its_plugin(program):
    with pytest.raises(NmnError, match="your own needs --plugin FILE"):
        nmn_lang.check(program)


def test_a_text_that_the_signature_does_not_declare():
    register_gate(Signature("Gate", 1))
    with pytest.raises(NmnError, match='or give its Signature text="needed"'):
        nmn_lang.check("Count(Gate[2](Scene))")
