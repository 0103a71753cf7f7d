import json
from importlib.util import find_spec

import pytest

from corefnmn.parsing.labelling.labeller import Labeller


@pytest.fixture(scope="session")
def labeller():
    if not (find_spec("spacy") and find_spec("en_core_web_sm")):
        pytest.skip("needs spaCy and en_core_web_sm")
    return Labeller()


@pytest.fixture
def loaded(labeller, monkeypatch):
    """Commands use the session's labeller, and do not load spaCy's model again."""
    monkeypatch.setattr("corefnmn.parsing.labelling.labeller.Labeller", lambda: labeller)


@pytest.fixture
def write_dialogs(tmp_path):
    """Each dialog is its caption, then (question, answer or None) for each round."""

    def write(*dialogs):
        questions, answers, records = [], [], []
        for image_id, (caption, *turns) in enumerate(dialogs, 1):
            rounds = []
            for question, answer in turns:
                rounds.append({"question": len(questions)})
                questions.append(question)
                if answer is not None:
                    rounds[-1]["answer"] = len(answers)
                    answers.append(answer)
            records.append({"image_id": image_id, "caption": caption, "dialog": rounds})
        data = {"questions": questions, "answers": answers, "dialogs": records}
        (tmp_path / "dialogs.json").write_text(json.dumps({"data": data}))
        return tmp_path / "dialogs.json"

    return write
