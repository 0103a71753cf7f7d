"""A plug-in's network inside a model: built to the model's sizes, and checked on each call."""

import inspect
from dataclasses import dataclass

from torch import Tensor, nn

from corefnmn.core.config import ModelConfig
from corefnmn.core.plugins import Implementation
from corefnmn.nn.library import ModuleLibrary
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.calls import Calls
from nmn_lang.backend.contract import CheckedModule, call_user_code
from nmn_lang.errors import NmnError


@dataclass(frozen=True)
class Sizes:
    """What the constructor of a registered class is given, if it takes an argument."""

    features: int  # D, of each position
    text: int  # T
    hidden: int  # a width that suits the model
    positions: int  # N
    grid: tuple[int, int]  # rows and columns
    key: int  # K, of a pool entry
    context: int  # C
    answers: tuple[str, ...]  # the model's


class PluginModule(CheckedModule):
    """A registered class, built to a model's sizes. Its answers' scores become a context."""

    def __init__(
        self,
        implementation: Implementation,
        config: ModelConfig,
        vocabulary: Vocabulary,
        library: ModuleLibrary,
    ) -> None:
        label, answers = f"the module {implementation.name}", implementation.answers
        if unknown := [answer for answer in answers if answer not in vocabulary.answers]:
            message = f"{label} answers '{unknown[0]}', which this model lacks"
            raise NmnError(message, hint="training on data that uses the module adds its answers")
        sizes = Sizes(
            features=config.feature_size,
            text=config.text_size,
            hidden=config.hidden_size,
            positions=config.positions,
            grid=config.grid,
            key=library.key_size,
            context=library.context_size,
            answers=vocabulary.answers,
        )
        net = call_user_code(label, implementation.file, _construct, implementation.net, sizes)
        if any(map(nn.parameter.is_lazy, net.parameters())):
            raise NmnError(f"{label} has lazy layers", hint="take their sizes from Sizes")
        super().__init__(
            net,
            implementation.signature,
            name=implementation.name,
            file=implementation.file,
            columns=len(answers) or library.context_size,
            column_meaning="answers" if answers else "sizes.context",
        )
        has_layer = answers and not implementation.signature.gives_value
        self.to_context = library.context_layer(answers, vocabulary) if has_layer else None
        self._says_yes_first = answers == ("yes", "no")

    def forward(self, calls: Calls, *inputs: Tensor) -> Tensor:
        result, form = super().forward(calls, *inputs), self.form(calls)
        if form.gives_value:
            return result.flip(1) if self._says_yes_first and form.type == "truth" else result
        return self.to_context(result) if self.to_context and form.output == "context" else result


def _construct(net: type[nn.Module], sizes: Sizes) -> nn.Module:
    takes_sizes = net.__init__ is not nn.Module.__init__ and inspect.signature(net).parameters
    return net(sizes) if takes_sizes else net()


def refuse_weights(plugin: PluginModule, name: str, module: str) -> None:
    """A model that was not trained with the network `name` would run it on random weights."""
    if plugin.state_dict() and not list(plugin.parameters()):
        hint = "if it is a constant, register it with persistent=False"
        raise NmnError(f"{name} has a buffer, which this model has no value for", hint=hint)
    if plugin.state_dict():
        option = "" if name == module else f" --module {module}={name}"
        raise NmnError(
            f"this model has not been trained with {name}, which has weights",
            hint=f"nmn train DATA --init MODEL --plugin FILE{option} --train-only {module}",
        )
