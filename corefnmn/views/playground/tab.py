"""What one browser tab has open and can do, and the table of all tabs."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Literal, NamedTuple

from corefnmn.backbones.download_progress import watching_downloads
from corefnmn.views.playground import pictures
from corefnmn.views.playground.catalog import Catalog, OfferedModel
from corefnmn.views.playground.editing import EditableDialog
from corefnmn.views.playground.pictures import PictureFile
from nmn_lang.errors import Diagnostic, NmnError

IDLE_MINUTES, MOST_TABS = 60, 32


class Stage(NamedTuple):
    """How far a slow action has come."""

    title: str
    done: int
    total: int
    unit: str = "steps"


Report = Callable[[Stage], None]


class Problem(NamedTuple):
    """An error, and where on the page it belongs: a line's id stands for its program."""

    errors: tuple[Diagnostic, ...]
    place: Literal["picture", "prompt"] | int
    draft: str = ""  # the program that was refused


@dataclass(frozen=True)
class Setup:
    """A model and a picture, with their dialog once both have been opened."""

    model: OfferedModel
    picture: PictureFile | None = None
    dialog: EditableDialog | None = None


class Tab:
    """The state of one page. It changes only by `perform`, one action at a time."""

    def __init__(self, key: str, catalog: Catalog) -> None:
        self.key, self.catalog = key, catalog
        model = next(iter(catalog.models.values()))
        self.setup = Setup(model, catalog.suited_example(model))
        self.upload: PictureFile | None = None  # received, and not yet opened
        # What the last action has left to show:
        self.problem: Problem | None = None
        self.enlarged: tuple[int, int] | None = None  # a line's id, and the id of one of its steps
        self.entered = ""  # the text that has become the last line
        self._former: Setup | None = None  # for undo, the one before the picture or model changed
        self._is_new = True

    @property
    def can_undo(self) -> bool:
        dialog = self.setup.dialog
        return self._former is not None or (dialog is not None and dialog.can_undo)

    def perform(self, action: object, report: Report = lambda stage: None) -> None:
        """Do what a page asks, such as `["enter", "Is there a 4?"]`. An error becomes `problem`."""

        def downloading(name: str, done: int, total: int) -> None:
            report(Stage(f"Downloading {name}", done // 10**6, max(1, total // 10**6), "MB"))

        was_dropped = self._is_new and not _is_about_setup(action)
        self.problem, self.entered, self._is_new = None, "", False
        try:
            with watching_downloads(downloading):
                self._perform(["open"] if was_dropped else action, report)
        except NmnError as error:
            self.problem = _placed(error, action)
        if was_dropped and self.problem is None:
            hint = (
                f"the server keeps the last {MOST_TABS} tabs, each until it has been idle for "
                f"{IDLE_MINUTES} minutes"
            )
            notice = Diagnostic("your dialog was dropped, so this is a new one", hint=hint)
            self.problem = Problem((notice,), "prompt")

    def _perform(self, action: object, report: Report) -> None:
        now = self.setup
        match action:
            case ["open"]:
                self._open(now.model, now.picture, report)
            case ["model", str(name)]:
                model = self.catalog.model(name)
                suits = now.picture is not None and model.suits(now.picture)
                example = None if suits else self.catalog.suited_example(model)
                self._open(model, example or now.picture, report)
            case ["example", int(index)]:
                example = self.catalog.example(index)
                other = None if now.model.suits(example) else self.catalog.suited_model(example)
                self._open(other or now.model, example, report)
            case ["upload"] if self.upload is not None:
                upload, self.upload = self.upload, None
                _ = upload.preview  # what is no image is refused before any model is loaded
                self._open(now.model, upload, report)
            case ["upload"]:
                raise NmnError("the picture did not arrive", hint="try again")
            case ["too-large", str(name)]:
                raise pictures.too_large(name)
            case ["enter", str(text)]:
                if text.strip():
                    self._dialog(report).enter(text)
                    self.entered = text
            case ["edit", int(line), str(program)]:
                self._dialog(report).edit(line, program)
                self.enlarged = None
            case ["toggle", int(step), int(position)]:
                self._dialog(report).toggle(step, position)
            case ["restore", int(step)]:
                self._dialog(report).restore(step)
            case ["enlarge", int(line), int(step)]:
                self.enlarged = None if self.enlarged == (line, step) else (line, step)
            case ["undo"] if self._former and not (now.dialog and now.dialog.can_undo):
                self.setup, self._former, self.enlarged = self._former, None, None
            case ["undo"]:
                self._dialog(report).undo()
            case ["start-again"]:
                self._dialog(report).start_again()
            case _:
                raise NmnError("the page asked for something unknown", hint="reload it")

    def _open(self, model: OfferedModel, picture: PictureFile | None, report: Report) -> None:
        """Start a dialog. If that fails, the present one stays."""
        now, dialog = self.setup, None
        if now.dialog is not None and (model, picture) == (now.model, now.picture):
            return
        if picture is not None:
            if not model.is_loaded:
                report(Stage(f"Loading the model {model.name}", 0, 2))
            loaded = model.get()
            report(Stage(f"Looking at {picture.name}", 1, 2))
            image = loaded.see(picture.read(loaded.network.image_size))
            dialog = EditableDialog(partial(loaded.dialog, image))
        if now.dialog is not None and now.dialog.transcript.entries:
            self._former = now
        self.setup, self.enlarged = Setup(model, picture, dialog), None

    def _dialog(self, report: Report) -> EditableDialog:
        self._open(self.setup.model, self.setup.picture, report)
        if self.setup.dialog is None:
            raise NmnError("there is no picture yet", hint="drop one on the page, or paste it")
        return self.setup.dialog


def _is_about_setup(action: object) -> bool:
    """Whether it chooses the model or the picture, and so needs no dialog to go on from."""
    match action:
        case ["open" | "model" | "example" | "upload" | "too-large", *_]:
            return True
    return False


def _placed(error: NmnError, action: object) -> Problem:
    match action:
        case ["edit", int(line), str(program)]:
            return Problem(error.diagnostics, line, program)
    return Problem(error.diagnostics, "picture" if _is_about_setup(action) else "prompt")


class Tabs:
    """The tabs by their keys. Those that are idle, or the oldest of too many, are dropped."""

    def __init__(self, catalog: Catalog, clock: Callable[[], float] = time.monotonic) -> None:
        self.catalog, self._clock, self._lock = catalog, clock, Lock()
        self._tabs = OrderedDict[str, tuple[Tab, float]]()  # with its last use, oldest first

    def find(self, key: str) -> Tab | None:
        with self._lock:
            return self._tabs[key][0] if key in self._tabs else None

    def use(self, key: str) -> Tab:
        """The tab with this key, which is made if there is none."""
        with self._lock:
            tab = self._tabs.pop(key)[0] if key in self._tabs else Tab(key, self.catalog)
            self._tabs[key] = tab, self._clock()
            if len(self._tabs) > MOST_TABS:
                self._tabs.popitem(last=False)
            return tab

    def drop_idle(self) -> list[str]:
        """Returns the keys of those that it has dropped."""
        with self._lock:
            oldest = self._clock() - 60 * IDLE_MINUTES
            idle = [key for key, (_, used) in self._tabs.items() if used < oldest]
            for key in idle:
                del self._tabs[key]
            return idle
