"""Visual dialog with neural module networks (Kottur et al., ECCV 2018).

The names below are imported on first use, so that commands which need no torch start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nmn_lang.errors import NmnError
from nmn_lang.signatures import Signature

if TYPE_CHECKING:
    from corefnmn.api import Model, load
    from corefnmn.core.plugins import load_plugin, register
    from corefnmn.core.results import Result
    from corefnmn.evaluation.accuracy import evaluate
    from corefnmn.evaluation.probing.findings import Probe
    from corefnmn.evaluation.probing.run import probe
    from corefnmn.evaluation.scores import Evaluation
    from corefnmn.families.visdial.evaluation import Ranking
    from corefnmn.inference.dialog import Dialog
    from corefnmn.nn.plugin_module import Sizes
    from corefnmn.training.trainer import train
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
    "Dialog": "corefnmn.inference.dialog",
    "Evaluation": "corefnmn.evaluation.scores",
    "Images": "nmn_lang.backend.calls",
    "Model": "corefnmn.api",
    "Probe": "corefnmn.evaluation.probing.findings",
    "Ranking": "corefnmn.families.visdial.evaluation",
    "Result": "corefnmn.core.results",
    "Sizes": "corefnmn.nn.plugin_module",
    "evaluate": "corefnmn.evaluation.accuracy",
    "load": "corefnmn.api",
    "load_plugin": "corefnmn.core.plugins",
    "probe": "corefnmn.evaluation.probing.run",
    "register": "corefnmn.core.plugins",
    "train": "corefnmn.training.trainer",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'corefnmn' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
