"""Visual dialog with neural module networks (Kottur et al., ECCV 2018).

The names below are imported on first use, so that commands which need no torch start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nmn_lang.errors import NmnError
from nmn_lang.signatures import Signature

if TYPE_CHECKING:
    from corefnmn.libraries.own import Sizes
    from corefnmn.model import Model, load
    from corefnmn.plugins import load_plugin, register
    from corefnmn.probing.findings import Probe
    from corefnmn.probing.run import probe
    from corefnmn.results import Result
    from corefnmn.running.dialog import Dialog
    from corefnmn.scoring.evaluation import evaluate
    from corefnmn.scoring.scores import Evaluation
    from corefnmn.training.train import train
    from corefnmn.visdial.evaluation import Ranking
    from nmn_lang.backend.calls import Calls, Images

__version__ = "0.1.0"
__all__ = [
    "Calls",
    "Dialog",
    "Evaluation",
    "Images",
    "Model",
    "NmnError",
    "Probe",
    "Ranking",
    "Result",
    "Signature",
    "Sizes",
    "evaluate",
    "load",
    "load_plugin",
    "probe",
    "register",
    "train",
]

_HOMES = {
    "Calls": "nmn_lang.backend.calls",
    "Dialog": "corefnmn.running.dialog",
    "Evaluation": "corefnmn.scoring.scores",
    "Images": "nmn_lang.backend.calls",
    "Model": "corefnmn.model",
    "Probe": "corefnmn.probing.findings",
    "Ranking": "corefnmn.visdial.evaluation",
    "Result": "corefnmn.results",
    "Sizes": "corefnmn.libraries.own",
    "evaluate": "corefnmn.scoring.evaluation",
    "load": "corefnmn.model",
    "load_plugin": "corefnmn.plugins",
    "probe": "corefnmn.probing.run",
    "register": "corefnmn.plugins",
    "train": "corefnmn.training.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'corefnmn' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
