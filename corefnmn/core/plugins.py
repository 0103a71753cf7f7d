"""Plugins: the registry of users' modules, and the loading of their files. This needs no torch.

A model folder names its modules and holds their weights. Their code comes only from what the user
imports, or gives to `load_plugin`.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import nmn_lang
from corefnmn.io import files
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError, nearest, shortened, user_code_error
from nmn_lang.signatures import Signature, folded, is_built_in, is_reserved, lookup

if TYPE_CHECKING:
    from torch import nn

Class = TypeVar("Class", bound="type[nn.Module]")


@dataclass(frozen=True)
class Implementation:
    """A user's network for a module of the language."""

    name: str
    signature: Signature
    net: "type[nn.Module]"
    answers: tuple[str, ...]  # what a context's columns score; if none, it is the library's context
    file: str  # the Python file that registered it


_registry: dict[str, Implementation] = {}


def register(module: Signature | str, *, answers: Sequence[str] = ()) -> Callable[[Class], Class]:
    """A decorator for a `torch.nn.Module` class. docs/modules.md has the contract.

    With a `Signature`, the class becomes a new module of the language. With the name of a module,
    it becomes another network for that one, which a model takes by `modules={"Find": "MyFind"}`.
    A module that ends a round returns a score for each of its `answers`. One that declares its
    type to be a truth or a number needs none.
    """
    if not isinstance(module, Signature | str):
        raise NmnError(
            "register takes a Signature or a module's name",
            hint='write @register(Signature("More", 2, "context")) or @register("Find")',
        )
    file = inspect.stack(0)[1].filename
    signature = module if isinstance(module, Signature) else _replaceable(module)
    words = _checked_answers(signature, answers)

    def decorate(net: Class) -> Class:
        from torch import nn

        if not (isinstance(net, type) and issubclass(net, nn.Module)):
            raise NmnError(f"{shortened(repr(net))} is not a subclass of torch.nn.Module")
        name = signature.name if isinstance(module, Signature) else net.__name__
        if is_reserved(name) or (isinstance(module, str) and _is_taken(name, signature)):
            hint = f'to replace it, write @register("{name}") over a class such as My{name}'
            raise NmnError(f"the name {name} is taken", hint=hint)
        earlier = _registry.get(folded(name))
        if earlier and earlier.file != file and earlier.net.__module__ != net.__module__:
            raise NmnError(f"{name} is registered by both {earlier.file} and {file}")
        if earlier and earlier.signature != signature and isinstance(module, Signature):
            hint = "programs may already hold the old one; start Python anew to change it"
            raise NmnError(f"{name} is registered with another signature", hint=hint)
        nmn_lang.register(signature)
        _registry[folded(name)] = Implementation(name, signature, net, words, file)
        return net

    return decorate


def load_plugin(path: str | Path) -> None:
    """Run a Python file, for the modules that it registers."""
    note_inputs(file := Path(path).resolve())
    try:
        source = file.read_bytes()
    except OSError as error:
        raise files.cannot("read", f"the plugin {path}", error) from None
    module = ModuleType(f"corefnmn_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and pickle look there
    if str(file.parent) not in sys.path:  # so that it can import the files beside it
        sys.path.append(str(file.parent))
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        raise user_code_error(f"the plugin {path}", str(file), error) from error


def implementation(name: str) -> Implementation | None:
    """The network that is registered under this name, if any."""
    return _registry.get(folded(name))


def additions() -> dict[str, Implementation]:
    """The registered modules that are new to the language, by name."""
    return {i.name: i for i in _registry.values() if i.name == i.signature.name}


def passed_over(modules: Mapping[str, str]) -> list[Implementation]:
    """Registered replacements for modules that `modules` leaves as they are."""
    replacements = (i for i in _registry.values() if i.name != i.signature.name)
    return [i for i in replacements if i.signature.name not in modules]


def chosen(modules: Mapping[str, str]) -> dict[str, Implementation]:
    """The networks that `modules` names, by the proper name of the module that each serves."""
    result = {}
    for module, name in modules.items():
        signature, found = _replaceable(module), implementation(name)
        if found is None:
            close = nearest(name, [i.name for i in _registry.values()])
            hint = f"did you mean {close[0]}?" if close else "name its file with --plugin FILE"
            raise NmnError(f"no network is registered as {shortened(name)}", hint=hint)
        if _kind(found.signature) != _kind(signature):
            raise NmnError(
                f"{found.name} cannot stand for {signature.name}: it is for a module "
                f"with other inputs, text or output",
                hint=f'register it with @register("{signature.name}")',
            )
        result[signature.name] = found
    return result


def _is_taken(name: str, replaced: Signature) -> bool:
    """A replacement's class may be called Scene or Filter, unless that is what it replaces."""
    known = lookup(name)
    return known is not None and (known == replaced or not is_built_in(known))


def _kind(signature: Signature) -> object:
    """The parts of a signature that a replacement must share with the module that it replaces."""
    output = signature.type if signature.gives_value else signature.output
    return signature.inputs, output, signature.reads_text, signature.reads_pool


def _replaceable(name: str) -> Signature:
    """The signature of the module `name`, or an error if its network cannot be replaced."""
    signature = lookup(name)
    if signature is None or signature.number is not None:
        close = nearest(name, [s.name for s in nmn_lang.registered()])
        hint = f"did you mean {close[0]}?" if close else "a new module needs a Signature"
        raise NmnError(f"there is no module {shortened(name)} to replace", hint=hint)
    if signature.name == "Exclude":
        raise NmnError("Exclude has no network: it is lowered to Find, Not and And")
    return signature


def _checked_answers(signature: Signature, answers: Sequence[str]) -> tuple[str, ...]:
    if isinstance(answers, str) or not all(isinstance(a, str) and a.strip() for a in answers):
        raise NmnError(f'the answers of {signature.name} are a list of words, as in ["yes", "no"]')
    words = tuple(" ".join(answer.casefold().split()) for answer in answers)
    if len(set(words)) < len(words):
        raise NmnError(f"the answers of {signature.name} repeat a word")
    if words and signature.output != "context":
        raise NmnError(f"{signature.name} gives an attention, so it has no answers")
    if words and signature.gives_value and (signature.type, {*words}) != ("truth", {"no", "yes"}):
        columns = "no and yes" if signature.type == "truth" else "0, 1, 2 and so on"
        raise NmnError(f"{signature.name} gives a {signature.type}, so its answers are {columns}")
    return words
