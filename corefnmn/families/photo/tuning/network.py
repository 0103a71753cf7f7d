"""A photo network while it is fine-tuned: its heads are parameters, and pass gradients."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from corefnmn.families.photo import heads
from corefnmn.families.photo.dialog_scene import Columns
from corefnmn.families.photo.network import PhotoNetwork, PhotoTrace
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.settings import WordLists
from corefnmn.inference.network import ProgramBatch

# The heads that each module weighs by, in a dialog without a caption. "further" is the regression
# of that name in the settings.
_HEADS = {
    "Find": ("find", "further"),
    "Filter": ("filter",),
    "Count": ("count",),
    "Describe": ("open", "attribute", "choice", "side", "yes or no"),
}
_FURTHER = "learned_heads.further.weight"
_DECIMALS = 6  # that are stored


class Head(nn.Module):
    """One head's weights as a vector. A feature that it has no weight for keeps none."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        super().__init__()
        self.names, self.weight = tuple(weights), nn.Parameter(torch.tensor([*weights.values()]))

    def forward(self, evidence: heads.Evidence, columns: Columns) -> Tensor:  # [candidates]
        """As `heads.weigh`."""
        rows = [[own.get(name, 0) for name in self.names] for own in evidence.candidates.values()]
        table = self.weight.new_tensor(rows)
        for place, name in enumerate(self.names):
            if name in columns:  # the same numbers, with their gradient
                table[:, place] = columns[name]
        return (table @ self.weight).softmax(0)

    def as_dict(self) -> dict[str, float]:
        values = (round(value, _DECIMALS) for value in self.weight.tolist())
        return dict(zip(self.names, values, strict=True))


class TunableNetwork(PhotoNetwork):
    """It starts as `initial`, whose pretrained networks it shares, and saves as a `PhotoNetwork`.

    New plug-ins and own answers are those of `modules` and `words` that `initial` lacks.
    """

    def __init__(self, initial: PhotoNetwork, *, modules: dict[str, str], words: WordLists) -> None:
        chosen = replace(initial.encoder.settings, modules=modules)
        super().__init__(chosen, words, initial.head_weights, encoder=initial.encoder)
        self.reader.nets.load_state_dict(initial.reader.nets.state_dict())
        if self.own_answers is not None and initial.own_answers is not None:
            self.own_answers.take_weights(initial.own_answers)
        for module, name in initial.config.modules.items():
            if modules[module] == name:
                self.library.own[module].load_state_dict(initial.library.own[module].state_dict())
        known = {**self.head_weights, "further": {str(i): w for i, w in enumerate(chosen.further)}}
        learned = (name for names in _HEADS.values() for name in names if known.get(name))
        self.learned_heads = nn.ModuleDict({name: Head(known[name]) for name in learned})

    def run(self, batch: ProgramBatch) -> PhotoTrace:
        assert isinstance(batch.images, Scene)
        finder = replace(batch.images.finder, further=self.get_parameter(_FURTHER))
        return super().run(replace(batch, images=replace(batch.images, finder=finder)))

    def weigh(self, evidence: heads.Evidence, columns: Columns) -> Tensor:
        if evidence.head not in self.learned_heads:
            return super().weigh(evidence, columns)
        chances: Tensor = self.learned_heads[evidence.head](evidence, columns)
        return chances

    def trainable_parts(self) -> dict[str, list[nn.Module]]:
        """The prior and the scorer of options are none: only dialogs with captions use them."""
        parts: dict[str, list[nn.Module]] = {
            module: [self.learned_heads[name] for name in names if name in self.learned_heads]
            for module, names in _HEADS.items()
        }
        parts["Describe"] += [] if self.own_answers is None else [self.own_answers]
        parts["Refer"] = [self.reader.nets.refer]
        parts |= {module: [net] for module, net in self.library.own.items()}
        library = [layer for layers in parts.values() for layer in layers]
        return parts | {"library": library, "generator": [self.reader.nets.generator]}

    def folder_contents(self, path: Path) -> dict[Path, str | bytes]:
        learned = {n: h.as_dict() for n, h in self.learned_heads.items() if isinstance(h, Head)}
        further = tuple(learned.pop("further").values())
        self.encoder.settings = replace(self.encoder.settings, further=further)
        self.head_weights = {**self.head_weights, **learned}
        return super().folder_contents(path)
