import os

import nbclient
import nbformat
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from PIL import Image
from traitlets.config import Config

import corefnmn
from corefnmn.authoring import notebook


@pytest.mark.slow
def test_the_example_runs_in_a_kernel(root, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = nbformat.read(root / "examples" / "notebook.ipynb", as_version=4)
    nbformat.validate(cells)
    nbclient.execute(cells, cwd=root / "examples", timeout=120)
    shown = [o.data for cell in cells.cells for o in cell.get("outputs", ()) if "data" in o]
    trace, answers, graph, _, continued, answer = shown
    assert "Refer[them]" in trace["text/html"]
    assert answers["text/plain"] == "['four', 'yes']"
    assert "Greater" in graph["image/svg+xml"]
    assert "violet" in continued["text/html"]
    assert answer["text/plain"] == "'violet'"


@pytest.fixture(scope="module")
def cell(model, grid1, tmp_path_factory):
    """Runs a %%nmn cell, in a shell with the variables `mine` and `picture`."""
    config = Config({"HistoryManager": {"enabled": False}})
    folder = str(tmp_path_factory.mktemp("ipython"))
    shell = InteractiveShell(config=config, ipython_dir=folder)
    shell.user_ns |= {"mine": model, "picture": Image.open(grid1), "digits": [1, 2]}
    corefnmn.load_ipython_extension(shell)
    yield lambda line, program: shell.run_cell_magic("nmn", line, program)
    shell.cleanup()


def test_a_model_and_an_image_may_be_variables_or_paths(cell, grid1, tmp_path):
    for name in ("my grid.png", "grid#1.png"):
        Image.open(grid1).save(tmp_path / name)
    for line in (
        "--image picture --model mine",
        f'--image "{tmp_path}/my grid.png" --model digits',
        f"--image {tmp_path}/grid#1.png",
    ):
        assert cell(line, "Count(Find[red])").answer == "six"


def test_a_model_is_loaded_again_only_if_its_folder_has_changed(digits_with):
    folder = digits_with()
    first = notebook._loaded(str(folder))
    assert notebook._loaded(str(folder)) is first
    os.utime(folder / "weights.safetensors", (0, 0))
    assert notebook._loaded(str(folder)) is not first


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--model digits", ":2:7: error: this model does not know the word 'dog'"),
        ("--model mine", "'dog'"),
        ("--image picture", "'dog'"),
        ("--image picture --model nowhere", "no model at nowhere"),
        ("--dialog picture", "not a variable that holds a dialog"),
        ("--dialog d --image picture", "give --dialog alone"),
        ("--image 'picture", "not closed"),
        ("--out a.html", "name of a variable"),
        ("--colour red", "unrecognized"),
    ],
)
def test_bad_input_is_shown_without_a_traceback(cell, line, message):
    with pytest.raises(UsageError, match=message):
        cell(line, "Count(Find[dog])")
