"""Draws a tab as HTML, with the trace page's own macros. The templates escape all text."""

import re
from typing import Any, NamedTuple

from corefnmn.views import page
from corefnmn.views.playground.catalog import OfferedModel
from corefnmn.views.playground.pictures import MOST_BYTES
from corefnmn.views.playground.tab import Tab
from nmn_lang.errors import Span, printable

_PHOTO_SIDE = 184  # pixels, of a map over regions
_AROUND = 80  # characters that are shown on each side of an error


class Screen(NamedTuple):
    """The parts of the page that change. Each is a template in templates/playground."""

    picture: str
    modules: str
    rounds: str
    prompt: str
    tools: str


def draw(tab: Tab) -> Screen:
    model, picture, dialog = tab.setup.model, tab.setup.picture, tab.setup.dialog
    # Not the tab itself: Jinja keeps these in a cycle, which would keep its upload from going.
    variables: dict[str, Any] = {
        "key": tab.key,
        "model": model,
        "picture": picture and {"name": picture.name, "preview": picture.preview},
        "examples": [(example, example is picture) for example in tab.catalog.examples],
        "can_undo": tab.can_undo,
        "enlarged_step": tab.enlarged,
        "entered": tab.entered,
        "problem": tab.problem,
        "most_bytes": MOST_BYTES,
        "excerpt": _excerpt,
        "entries": (),
        "suggestions": (),
        "image_warnings": (),
    }
    if picture is not None and dialog is not None:
        transcript = dialog.transcript
        drawing = page.dialog_context(transcript.result, "dialog", _PHOTO_SIDE)
        variables |= {
            "dialog": drawing,
            "turns": {turn["round"]: turn for turn in drawing["turns"]},
            "entries": transcript.entries,
            "former_answers": transcript.former_answers,
            "suggestions": model.suggestions(picture, transcript),
            "image_warnings": dialog.image_warnings,
            "other_model": _model_for_photos(tab),
        }
    templates = (page.environment().get_template(f"playground/{n}.html") for n in Screen._fields)
    return Screen(*(template.render(variables) for template in templates))


def asset(name: str) -> str:
    """The text of a file in templates/playground that does not depend on a tab."""
    return page.environment().get_template(f"playground/{name}").render()


def _model_for_photos(tab: Tab) -> OfferedModel | None:
    """One to offer, when a model of digit grids doubts the picture."""
    others = (model for model in tab.catalog.models.values() if not model.is_for_digit_grids)
    return next(others, None) if tab.setup.model.is_for_digit_grids else None


def _excerpt(span: Span) -> tuple[str, ...]:
    """The line of an error: the text before its place, at it, and after it."""
    text = span.source.text
    before = text[span.start - span.column + 1 : span.start][-_AROUND:]
    rest, length = re.split(r"[\r\n]", text[span.start :])[0], span.end - span.start
    parts = before, rest[:length][: 2 * _AROUND], rest[length:][:_AROUND]
    return tuple(printable(part.replace("\t", " ")) for part in parts)
