"""Data of one's own."""

import json
import logging
import re
from random import Random

import numpy as np
import pytest
import torch

import corefnmn
from corefnmn import NmnError
from corefnmn.core.config import ModelConfig
from corefnmn.families.classifier.own_data import for_training
from corefnmn.families.classifier.splits import open_split
from corefnmn.training.checkpoints import TrainingFolder


def round_(program="Exist(Find[dog])", answer="yes", question=None, **more):
    return {"program": program, "answer": answer, "question": question} | more


def in_split(split, *rounds):
    return {"split": split, "rounds": list(rounds)}


@pytest.fixture
def train(tmp_path, tiny):
    names = iter(range(100))

    def run(data, **options):
        return corefnmn.train(data, tmp_path / f"run{next(names)}", **({"config": tiny} | options))

    return run


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{", ":2 is truncated, or is not valid JSON"),
        ("[]", ":2 must hold a JSON object"),
        ({"rounds": [round_()]}, ":2: split: field required"),
        (in_split("dev", round_()), ":2: split: input should be 'train'"),
        (in_split("train"), ":2: rounds: list should have at least 1 item"),
        (in_split("train", round_()) | {"version": 4}, "format version 4"),
        (
            in_split("train", round_(answer=None)) | {"version": 2},
            ":2: round 1: it needs an answer",
        ),
        (in_split("train", round_()) | {"image": "no.png"}, ":2: there is no image .*no.png"),
        (in_split("train", round_()) | {"image": "data.jsonl"}, ":2: cannot read the image"),
        ([{"program": "Exist(Find[a])"}], "round 1: answer: field required"),
        ([{"answer": "yes"}], "round 1: it has neither"),
        (
            [round_(), round_(None, question="why?")],
            "no training round has both a question and a program",
        ),
        ([round_("Exist(Fnd[a])")], ":2: round 1, program:1:7: error: unknown module 'Fnd'"),
        ([round_("Find[a]")], "is not one round"),
        ([round_("Exist(Find[a]); Exist(Find[b])")], "is not one round"),
        ([round_("Find Exist")], "Find lacks its text"),
        ([round_("Exist(Find[?])")], "Find lacks its text"),
        ([round_("Exist(Find[~a])")], "'~' cannot stand inside"),
        ([round_("Exist(Refer)")], "nothing to refer to"),
        ([round_(), round_("let a = Refer; Exist(a)"), round_("Exist(a)")], "'a' holds a Refer"),
        ([round_(answer="maybe")], "Exist answers yes or no, not 'maybe'"),
        ([round_("Count(Find[a])", 17)], "Count answers from 0 to the grid's 16 cells"),
        ([round_(answer=None)], "the answer is a word"),
        ([round_(question="?")], "has no words"),
        ([round_(maps={"Find[dog]": [[1, 0]]})], "is not 4x4"),
        ([round_(maps={"Find[cat]": [[0] * 4] * 4})], "is no attention of Exist"),
        ([round_(maps={"Find[dog]": [[2] * 4] * 4})], "less than or equal to 1"),
        ([round_(f"Exist({'~' * 12}Find[a])", question="a?")], "model.max_modules is 12"),
    ],
)
def test_a_fault_is_named_by_its_line_before_training(write_lines, train, tmp_path, line, message):
    with pytest.raises(NmnError) as raised:
        train(write_lines([round_()], line))
    assert re.search(message, str(raised.value))
    assert not (tmp_path / "run0").exists()


def test_lets_that_double_are_refused_quickly(write_lines):
    lets = "let a0 = Find[a]\n" + "".join(f"let a{i + 1} = a{i} & a{i}\n" for i in range(90))
    with pytest.raises(NmnError, match="10,000 modules"):
        open_split(write_lines([round_(lets + "Exist(a90)")]), "train", ModelConfig())


def test_what_a_file_may_look_like(write_lines, caplog):
    path = write_lines(
        [round_("let d = Find[Dog]\nCount(d)", 3), round_("d Find[red] And Exist", True, id=7)],
        {"image": "0.png", "split": "train", "rounds": [round_("Describe[age](Find[dog])", 3)]},
        in_split("val", round_("Count(Find[dog])", "20")),
    )
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    split = open_split(path, "train", ModelConfig(grid=(5, 6), cell_pixels=8))
    assert split.fetch([0]).shape == (1, 40, 48, 3)
    records = [(r["dialog"], r["program"], r["answer"]) for r in split.dialogs([0]).records([0])]
    assert (len(split), records) == (
        1,
        [
            (0, "Count(Find[Dog])", "three"),
            (0, "Exist(Find[Dog] & Find[red])", "yes"),
            (1, "Describe[age](Find[dog])", "3"),
        ],
    )
    assert split.vocabulary.takes("Find") == ["dog", "red"]
    assert "ignoring the keys ['id']" in caplog.text
    assert len(open_split(path, "valid", ModelConfig(grid=(5, 6)))) == 1
    with pytest.raises(NmnError, match="no line of the split test") as raised:
        open_split(path, "test", ModelConfig())
    assert raised.value.hint == "it has train and valid"


@pytest.mark.parametrize("encoder", ["cells", "whole"])
def test_the_grid_and_the_encoder_are_options(nmn, write_lines, tmp_path, tiny, encoder):
    data = write_lines([round_()], [round_("Count(Relocate[near](Find[dog]))", 6)])
    config = tmp_path / "config.json"
    changes = {"model": {"cell_pixels": 9}, "training": {"degrade": 1}}
    config.write_text(json.dumps({key: tiny[key] | changes[key] for key in tiny}))
    options = "--grid", "2x3", "--encoder", encoder, "--config", config
    assert nmn("train", data, *options, "--out", tmp_path / "run").status == 0
    model = corefnmn.load(tmp_path / "run")
    assert (model.config.encoder, model.network.generator) == (encoder, None)
    result = model.run("Count(Find[DOG])", tmp_path / "0.png")
    assert result.rounds[0].steps[0].attention.shape == (2, 3)
    assert (result.pixels.shape, result.warnings) == ((18, 27, 3), [])
    assert len(result.rounds[0].distribution) == 7
    with pytest.raises(NmnError, match="no Describe module"):
        model.run("Describe[color](Find[dog])", tmp_path / "0.png")
    scored = nmn("eval", data, "--model", tmp_path / "run", "--split", "train", "--json")
    assert json.loads(scored.out)["by_type"].keys() == {"Exist", "Count"}


def test_bad_options(nmn, write_lines, tmp_path, data):
    own = "train", write_lines([round_()]), "--out", tmp_path / "run"
    assert nmn(*own, "--grid", "big").status == 2
    assert "at least two cells" in nmn(*own, "--grid", "1x1").err
    assert "encoder: input should be 'cells', 'whole' or" in nmn(*own, "--encoder", "vit").err
    assert "has 4x4 cells" in nmn("train", data, "--out", tmp_path / "run", "--grid", "3").err


def test_training_reports_the_share_of_texts_in_the_questions(write_lines, train, caplog):
    caplog.set_level(logging.INFO, "corefnmn")
    rounds = [
        round_("Exist(Find[red car] & Find[dog])", question="Are there dogs in a red car?"),
        round_("Describe[material](Find[dog])", "wood", "what is the dog made of?"),
        round_("Exist(Find[cat])"),
    ]
    model = train(write_lines(rounds, [round_()]))
    assert "found 75% of 4 text arguments" in caplog.text
    assert "missing: Describe[material]" in caplog.text
    assert model.generator.lexicon.split("a red car!") == ("a", "red car")


def test_a_word_that_always_comes_with_a_text_stands_for_it(write_lines):
    lines = [
        [round_(f"Exist(Find[{t}])", question=f"any {w} one?")]
        for t, w in [("red", "crimson"), ("blue", "blue")] * 5
    ]
    lines += [[round_("Exist(Find[green])", question="any emerald one?")]]
    lexicon = open_split(write_lines(*lines), "train", ModelConfig()).vocabulary.lexicon
    assert lexicon.senses["Find"] == {"blue": "blue", "crimson": "red"}


def test_swapped_questions_keep_their_meaning(write_lines, train):
    template = "Exist(Find[{}] & Relocate[{}](Find[{}]))", "is a {} {} a {}"
    texts = [("cat", "left of", "dog"), ("hen", "above", "cat")]
    rounds = [round_(template[0].format(*t), question=template[1].format(*t)) for t in texts]
    data = write_lines(rounds)
    model = train(data, max_steps=1).train()
    split, _ = for_training(open_split(data, "train", model.config), model.network)
    drawn = {(w.text, w.program) for w in map(split.wording, map(Random, range(300)))}
    assert len(drawn) == 3 * 2 * 3
    for text, program in drawn:
        subject, moved = program.inputs[0].inputs
        assert text == template[1].format(
            subject.text, moved.text.replace(" ", ""), moved.inputs[0].text
        )


def test_init_grows_the_vocabulary_and_keeps_what_was_learned(write_lines, train, model, grid1):
    rounds = [
        round_("Count(Find[even] & Find[red digits])", 2, "how many even red digits?"),
        round_("Describe[parity](Relocate[on](Refer))", "uneven", "what parity is on it?"),
    ]
    data = write_lines({"image": grid1, "split": "train", "rounds": rounds})
    still = {"training": {"learning_rate": 1e-9, "batch_size": 1}}
    grown = train(
        data, init="digits", config=still, max_steps=1, train_only=["generator", "library"]
    )
    assert grown.vocabulary.words == (*model.vocabulary.words, "uneven", "even", "on", "parity")
    assert grown.generator.lexicon.sense("Describe", "parity") == "parity"
    assert grown.config.digit_grids
    questions = ["how many red digits are there?", "is there a 4 among them?", "what color is it?"]
    for ours, theirs in zip(*(m.ask(questions, grid1).rounds for m in (grown, model)), strict=True):
        assert (ours.program, ours.answer) == (theirs.program, theirs.answer)
        np.testing.assert_allclose(ours.steps[0].attention, theirs.steps[0].attention, atol=1e-4)
    assert "uneven" in grown.run("Describe[parity](Find[even])", grid1).rounds[0].distribution


def test_new_words_learn_though_only_a_module_is_trained(write_lines, train):
    data = write_lines([round_("Count(Find[even])", 2)])
    rows = [
        train(
            data,
            init="digits",
            config={"training": {"batch_size": 2}},
            max_steps=steps,
            train_only="Find",
        ).embedding.weight
        for steps in (1, 3)
    ]
    assert torch.equal(rows[0][:-2], rows[1][:-2])
    assert not torch.equal(rows[0][-2], rows[1][-2])


def test_a_generator_grows_a_token(write_lines, train, model, root, grid1):
    corefnmn.load_plugin(root / "examples" / "more.py")
    data = write_lines([round_("More(Find[red], Find[4])", question="more red than 4's?")])
    still = {"training": {"learning_rate": 1e-9, "batch_size": 1}}
    grown = train(data, init="digits", config=still, max_steps=1, train_only="generator")
    assert grown.generator.lexicon.modules == (*model.generator.lexicon.modules, "More")
    assert not grown.config.digit_grids  # its images are noise
    assert grown.ask("how many red 4's are there?", grid1).answer == "one"


@pytest.mark.parametrize("init", [None, "digits"])
def test_questions_that_compare_can_be_trained_on(write_lines, train, tiny, grid1, init):
    more = round_("Count(Find[red]) > Count(Find[blue])", question="more red than blue?")
    exactly = round_("Count(Find[red]) == 2", "no", question="exactly two red?")
    data = write_lines(in_split("train", more, exactly), in_split("val", exactly))
    trained = train(data, init=init, config={"training": tiny["training"]} if init else tiny)
    scored = corefnmn.evaluate(data, trained, split="val", programs="gold")
    assert scored.questions == 1
    assert trained.run(more["program"], grid1).answer in ("yes", "no")


def test_scoring_needs_only_what_it_runs(write_lines, model, grid1, tmp_path, caplog):
    asked = {"question": "how many red digits are there?", "answer": 6}
    written = {"program": "Describe[color](Find[4's])", "answer": "red"}

    def score(*rounds, **options):
        data = write_lines({"image": grid1, "split": "test", "rounds": rounds})
        return corefnmn.evaluate(data, model, **options)

    only_asked = score(asked, predictions=tmp_path / "said.jsonl")
    assert (only_asked.accuracy, only_asked.program_accuracy) == (1, None)
    assert json.loads((tmp_path / "said.jsonl").read_text())["program"] is None
    assert score(asked | {"program": "Count(Find[Red digits])"}, asked).program_accuracy == 1
    assert (score(written).programs, score(written).accuracy) == ("gold", 1)
    assert score(written, written | {"answer": "mauve"}).accuracy == 0.5
    assert score({"question": "who drew it?", "answer": "nobody"}).accuracy == 0
    assert "answer the model lacks" in caplog.text
    with pytest.raises(NmnError, match="round 2: it needs a program"):
        score(written, asked)
    with pytest.raises(NmnError, match="round 1: it needs a question"):
        score(written, programs="predicted")
    with pytest.raises(NmnError, match="does not know the word 'dog'") as raised:
        score(round_())
    assert "data.jsonl:1: round 1" in str(raised.value)


def test_validation_passes_over_words_that_training_never_shows(write_lines, train, caplog):
    valid = [in_split("valid", round_(f"Exist(Find[{word}])")) for word in ("dog", "yak")]
    model = train(write_lines([round_()], *valid))
    assert "valid dialogs left out: 1" in caplog.text
    assert model.vocabulary.takes("Find") == ["dog"]


def test_a_resumed_run_equals_an_unbroken_one(write_lines, tmp_path, tiny, monkeypatch):
    data = write_lines([round_("Count(Find[even])", 2, "how many are even?")], [round_()])
    options = {"init": "digits", "train_only": "Find", "config": {"training": tiny["training"]}}
    whole, save = corefnmn.train(data, tmp_path / "whole", **options), TrainingFolder.save
    with monkeypatch.context() as patch:
        patch.setattr(TrainingFolder, "save", lambda *given: (save(*given), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            corefnmn.train(data, tmp_path / "broken", **options)
    resumed = corefnmn.train(data, tmp_path / "broken", resume=True, **options)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("program", "question"),
    [
        ("Count(Find[red digits])", "how many red digits are there?"),
        ("Describe[background color](Find[4])", "what is the background color of the 4?"),
    ],
)
def test_init_still_reads_a_phrase_that_the_data_writes_as_a_text(
    write_lines, train, model, grid1, program, question
):
    data = write_lines([round_(program, "two", question)])
    still = {"training": {"learning_rate": 1e-9, "batch_size": 1}}
    grown = train(data, init="digits", config=still, max_steps=1)
    assert grown.ask(question, grid1).answer == model.ask(question, grid1).answer is not None


def test_without_a_program_a_number_is_right_in_either_form(write_lines, model, grid1):
    asked = [("is there a 4?", True), ("what is the number below it?", 6)]
    asked += [("how many red digits are there?", "6"), ("how many red digits are there?", 5)]
    rounds = [{"question": question, "answer": answer} for question, answer in asked]
    data = write_lines({"image": grid1, "split": "test", "rounds": rounds})
    assert list(corefnmn.evaluate(data, model).by_round.values()) == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("part", "message"), [("Relocate", "uses Relocate"), ("generator", "has a question")]
)
def test_a_part_that_the_data_cannot_teach_is_refused(write_lines, train, part, message):
    with pytest.raises(NmnError, match=f"no training .* {message}"):
        train(write_lines([round_("Count(Find[red])", 2)]), init="digits", train_only=part)
