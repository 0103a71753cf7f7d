"""The images that a JSON Lines file names, and that are absent or cannot be read."""

import os
from pathlib import Path, PureWindowsPath

from corefnmn.datasets.image_folders import SKIP_HINT, Missing, counted, warn_of_skipping
from corefnmn.io.unreadable_images import fault_of
from nmn_lang.errors import NmnError


class MissingImages:
    """Gathers them as the lines are read, so that one message can name them all."""

    def __init__(self, policy: Missing) -> None:
        self._policy = policy
        self._faults: dict[str, NmnError | None] = {}  # of each image, at its first line

    def has(self, image: str, written: str, origin: str) -> bool:
        """Whether an image is missing. `written` is its path as the line at `origin` has it."""
        if image not in self._faults:
            fault = self._fault(image, written)
            self._faults[image] = fault and NmnError(f"{origin}: {fault.message}", hint=fault.hint)
        return self._faults[image] is not None

    def report(self) -> None:
        """Raise an error if any is missing; or warn, if they are to be skipped and some remain."""
        faults = {image: fault for image, fault in self._faults.items() if fault}
        if not faults:
            return
        named = f"images absent or unreadable: {counted(list(faults), len(self._faults))}"
        first, are_all = next(iter(faults.values())), len(faults) == len(self._faults)
        if self._policy == "skip" and not are_all:
            warn_of_skipping(named)
            return
        message = f"{first.message}; {named}" if len(faults) > 1 else first.message
        hints = filter(None, [first.hint, None if are_all else SKIP_HINT])
        raise NmnError(message, hint="; ".join(hints))

    def _fault(self, image: str, written: str) -> NmnError | None:
        if os.path.isfile(image):
            if self._policy == "refuse absent":
                return None
            return fault_of(Path(image), decode_png=self._policy == "skip")
        hint = "a path is read from the folder of the data file"
        if not written.isprintable():  # as in "images\train", where \t is a tab
            hint = "in JSON, a backslash is written twice"
        elif PureWindowsPath(written).drive:
            image, hint = written, "write each path from the folder of the data file, with no drive"
        return NmnError(f"there is no image {image}", hint=hint)
