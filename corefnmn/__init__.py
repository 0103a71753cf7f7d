"""Visual dialog with neural module networks (Kottur et al., ECCV 2018).

The names below are imported on first use, so that commands which need no torch start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nmn_lang.errors import NmnError

if TYPE_CHECKING:
    from corefnmn.dialog import Dialog
    from corefnmn.evaluation import evaluate
    from corefnmn.model import Model, load
    from corefnmn.results import Result
    from corefnmn.scores import Evaluation
    from corefnmn.training import train

__version__ = "0.1.0"
__all__ = ["Dialog", "Evaluation", "Model", "NmnError", "Result", "evaluate", "load", "train"]

_HOMES = {
    "Dialog": "dialog",
    "Evaluation": "scores",
    "evaluate": "evaluation",
    "Model": "model",
    "load": "model",
    "Result": "results",
    "train": "training",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'corefnmn' has no attribute '{name}'")
    return getattr(import_module(f"corefnmn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
