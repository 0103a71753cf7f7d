"""Visual dialog with neural module networks (Kottur et al., ECCV 2018).

`load` gives a `Model`, which runs programs of `nmn_lang` and answers questions in English.
docs/architecture.md is a guide to the packages inside. The names below are imported on first use,
so that commands which need no torch start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from corefnmn.core.version import __version__ as __version__
from nmn_lang.errors import NmnError
from nmn_lang.signatures import Signature

if TYPE_CHECKING:
    from corefnmn.api.experiments import evaluate, probe, train
    from corefnmn.api.model import Model, load
    from corefnmn.core.plugins import load_plugin, register
    from corefnmn.core.results import Result
    from corefnmn.evaluation.probing.findings import Probe
    from corefnmn.evaluation.ranking.report import Ranking
    from corefnmn.evaluation.scores import Evaluation
    from corefnmn.inference.dialog import Dialog
    from corefnmn.inference.encoded_images import EncodedImage
    from corefnmn.nn.plugin_module import Sizes
    from nmn_lang.backend import Calls, Images

__all__ = [
    "Calls",
    "Dialog",
    "EncodedImage",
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
    "Calls": "nmn_lang.backend",
    "Dialog": "corefnmn.inference.dialog",
    "EncodedImage": "corefnmn.inference.encoded_images",
    "Evaluation": "corefnmn.evaluation.scores",
    "Images": "nmn_lang.backend",
    "Model": "corefnmn.api.model",
    "Probe": "corefnmn.evaluation.probing.findings",
    "Ranking": "corefnmn.evaluation.ranking.report",
    "Result": "corefnmn.core.results",
    "Sizes": "corefnmn.nn.plugin_module",
    "evaluate": "corefnmn.api.experiments",
    "load": "corefnmn.api.model",
    "load_plugin": "corefnmn.core.plugins",
    "probe": "corefnmn.api.experiments",
    "register": "corefnmn.core.plugins",
    "train": "corefnmn.api.experiments",
}


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext corefnmn` calls. It adds the `%%nmn` cell."""
    from corefnmn.authoring import notebook

    notebook.register(shell)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'corefnmn' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
