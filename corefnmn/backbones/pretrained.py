"""Loads a transformers network from a folder. No file in the folder can run code."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from corefnmn.backbones.hub import import_optional
from nmn_lang.errors import NmnError, shortened

Config = dict[str, Any]
# These settings can name kernels to download and run, or other files to load.
_UNSAFE = re.compile("^_|implementation|kernel|quantization|auto_map|transformers_weights")


def pretrained(class_name: str, folder: Path, config: Config, **options: bool) -> Any:
    """Load transformers' model `class_name` in float32. Missing or misshapen weights raise."""
    transformers = import_optional("transformers")
    model_class = getattr(transformers, class_name)
    with _quiet(transformers.logging):
        model, report = model_class.from_pretrained(
            folder,
            config=model_class.config_class.from_dict(_without_unsafe_keys(config)),
            use_safetensors=True,
            local_files_only=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # they are refused below, by name
            **options,
        )
    for name in sorted(report["missing_keys"]):
        if not name.endswith(("num_batches_tracked", "mask_token")):  # only training uses these
            raise KeyError(name)
    for name in sorted(report["mismatched_keys"]):
        raise ValueError(f"config.json does not fit {name if isinstance(name, str) else name[0]}")
    return model.to(torch.float32)


@contextmanager
def loading(label: str, folder: Path) -> Iterator[None]:
    """Wrap the loading of a network, so that any failure is an `NmnError` that names `label`.

    It also restores torch's random state, so loading does not change a seeded run.
    """
    if not any(folder.glob("model*.safetensors")):
        hint = "pickled weights (.bin, .pth) can run code, so they are not read"
        raise NmnError(f"{label} has no model.safetensors", hint=hint)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except NmnError:
        raise
    except KeyError as error:
        raise NmnError(f"cannot load {label}: it lacks {error}") from None
    except Exception as error:  # a bad configuration fails anywhere in transformers, as any type
        reason = shortened(" ".join(str(error).split()), 200)
        raise NmnError(f"cannot load {label}: {reason}") from error


def _without_unsafe_keys(config: Config) -> Config:
    safe = ((key, value) for key, value in config.items() if not _UNSAFE.search(key))
    return {
        key: _without_unsafe_keys(value) if isinstance(value, dict) else value
        for key, value in safe
    }


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Silence transformers, which would list the weights of every head that we leave out."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
