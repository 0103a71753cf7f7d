"""Merges a run's settings: a preset, then the initial model's, a config file and the options."""

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from corefnmn.core.config import Config, ModelConfig
from corefnmn.io.formats import read_json
from corefnmn.io.validation import validated
from nmn_lang.errors import NmnError, nearest

_INHERITED = ("logic", "grid", "cell_pixels", "encoder", "modules")  # from --init, always


def configure(
    presets: Mapping[str, Config],
    preset: str | None = None,
    changes: Path | dict[str, Any] | None = None,
    *,
    default: str = "",
    initial: ModelConfig | None = None,
    options: Mapping[str, Any] | None = None,
) -> Config:
    """A preset, with the settings of a JSON file or a dict laid over it.

    With no preset named, the `initial` model gives the model settings, and the `default` preset the
    rest. `options` are model settings that go over all others, unless they are None.
    """
    initial_settings = asdict(initial) if initial else {}
    kept = {
        name: value
        for name, value in initial_settings.items()
        if preset is None or name in _INHERITED
    }
    preset = default if preset is None else preset
    if preset not in presets:
        hint = f"for this data, the presets are {', '.join(presets)}"
        raise NmnError(f"unknown preset '{preset}'", hint=hint)
    settings = asdict(presets[preset])
    settings["model"] |= kept
    sections = read_json(changes) if isinstance(changes, Path) else changes or {}
    for section, values in sections.items():
        known = section in settings and isinstance(values, dict)
        settings[section] = settings[section] | values if known else values
    try:
        config = validated(Config, settings, changes if isinstance(changes, Path) else "config")
    except NmnError as error:
        raise NmnError(error.message, hint=_suggest_key(error.message)) from None
    given = {key: value for key, value in (options or {}).items() if value is not None}
    model = validated(ModelConfig, asdict(config.model) | given, "the options")
    modules = initial_settings.get("modules", {}) | config.model.modules | model.modules
    return Config(replace(model, modules=modules), config.training)


def _suggest_key(message: str) -> str | None:
    sections = {key: name for name, keys in asdict(Config()).items() for key in keys}
    unknown = re.search(r"(\w+): unknown key", message)
    close = nearest(unknown[1], sections) if unknown else []
    return f'did you mean {{"{sections[close[0]]}": {{"{close[0]}": ...}}}}?' if close else None
