"""`nmn label`, and the benchmark that scores it."""

import json
import subprocess
import sys

import pytest

import nmn_lang
from benchmarks import vispro
from corefnmn.datasets.visdial.official import DialogFile

BUS = ("a white bus", ("what color is it", "white"), ("is it sunny", None))


def test_json(nmn, loaded, write_dialogs):
    ran = nmn("label", write_dialogs(BUS, BUS), "--json")
    first, second = map(json.loads, ran.out.splitlines())
    assert (ran.status, first["image_id"], second["image_id"]) == (0, 1, 2)
    assert first["caption"] == "Find[white bus]"
    assert first["spans"] == [{"module": "Find", "text": "white bus", "words": [[2, 7], [8, 11]]}]
    assert first["rounds"][0] == {
        "program": "Describe[what color](Refer[it])",
        "refers": [{"text": "it", "round": 0, "antecedent": "a white bus"}],
        "spans": [
            {"module": "Refer", "text": "it", "words": [[14, 16]]},
            {"module": "Describe", "text": "what color", "words": [[0, 4], [5, 10]]},
        ],
    }
    assert "2 model-labelled dialogs" in ran.err


def test_the_listing_is_a_program_and_cannot_steer_a_terminal(nmn, loaded, write_dialogs):
    out = nmn("label", write_dialogs((*BUS, ("is it\nbig \x1b[2J", "no\r\x07")))).out
    assert "Describe[what color](Refer[it])  # it = a white bus (round 0)" in out
    assert "model-labelled" in out
    assert out.replace("\n", "").isprintable()
    assert len(nmn_lang.parse(out).statements) == 4


def test_each_distinct_text_is_parsed_once(labeller, write_dialogs, monkeypatch):
    nlp, parsed = labeller._parser._nlp, []
    pipe = nlp.pipe
    monkeypatch.setattr(
        nlp, "pipe", lambda docs, **k: pipe((parsed.append(d) or d for d in docs), **k)
    )
    monkeypatch.setattr("corefnmn.parsing.labelling.labeller._BATCH", 2)
    dialog = ("a lone yak", ("is the yak shaggy", "very shaggy"), ("is the yak shaggy", None))
    assert len(list(labeller.dialogs(DialogFile(write_dialogs(*[dialog] * 5))))) == 5
    assert len(parsed) == 3


def test_a_missing_extra_is_named(nmn, write_dialogs, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    ran = nmn("label", write_dialogs(BUS))
    assert (ran.status, "pip install 'corefnmn[label]'" in ran.err) == (1, True)


def test_a_missing_model_is_named(nmn, write_dialogs, monkeypatch):
    pytest.importorskip("spacy")
    monkeypatch.setattr("corefnmn.parsing.labelling.tagging.MODEL", "en_absent")
    ran = nmn("label", write_dialogs(BUS))
    assert (ran.status, "python -m spacy download en_absent" in ran.err) == (1, True)


def test_labels_and_the_command_table_import_no_spacy():
    code = "import sys, corefnmn.cli.app, corefnmn.parsing.labelling.labels"
    code += "; print('spacy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_benchmark_scores_one_half(loaded, tmp_path, capsys):
    said = ["A white bus .", "Is it big ?", "It is .", "Is it sunny ?", "Yes .", "Is it old ?"]
    pronouns = [(5, 0, [[0, 2]]), (8, 0, [[0, 2]]), (12, 2, []), (18, 0, [[1, 2]])]
    record = {
        "sentences": [sentence.split() for sentence in said],
        "pronoun_info": [
            {"current_pronoun": [at, at], "reference_type": kind, "correct_NPs": antecedents}
            for at, kind, antecedents in pronouns
        ],
    }
    (tmp_path / "val.jsonl").write_text(f"{json.dumps(record)}\n" * 3)
    vispro.main([str(tmp_path / "val.jsonl"), "--json"])
    assert json.loads(capsys.readouterr().out) == {
        "refer": {"right": 3, "of": 3},
        "always_refer": {"right": 2, "of": 3},
        "antecedent": {"right": 1, "of": 2},
        "last_word": {"right": 2, "of": 2},
    }
