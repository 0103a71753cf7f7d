"""From the dict that an `Executor` is given to the network that each step of a plan calls."""

from collections.abc import Mapping

from torch import nn

from nmn_lang.backend.fuzzy import FuzzySetModule, algebra, fuzzy_sets
from nmn_lang.backend.fuzzy.selections import DerivedModule
from nmn_lang.backend.values import ContextFormat
from nmn_lang.errors import NmnError, nearest, shortened
from nmn_lang.signatures import (
    BUILT_IN,
    Signature,
    folded,
    is_built_in,
    lookup,
    registered,
    validate,
)

Modules = Mapping[str, nn.Module] | Mapping[str | Signature, nn.Module]
# The built-in modules by name, and their forms that have a network of their own: "And:truth".
_BUILT_IN = {f.network: f for s in BUILT_IN.values() for f in reversed(s.forms)} | BUILT_IN


def resolve(modules: Modules) -> dict[str, tuple[Signature, nn.Module]]:
    """Each network's signature and module, by `Signature.network`.

    A module of `fuzzy_sets` gives way to a user's own of its name. The comparisons stay beside
    those, since their operators still mean them.
    """
    if not isinstance(modules, Mapping | nn.ModuleDict):
        message = f"modules must be a dict, not {type(modules).__name__}"
        raise NmnError(message, hint='write fuzzy_sets() | {"Find": MyFind()}')
    found: dict[str, tuple[Signature, nn.Module]] = {}
    own: dict[str, Signature] = {}  # a user's new modules, by folded name
    for key, net in modules.items():
        signature = _signature(key, net)
        is_new = not is_built_in(signature)
        rival = found.get(signature.network)
        if rival and isinstance(net, FuzzySetModule) and not is_built_in(rival[0]):
            continue
        is_taken = rival is not None and not isinstance(rival[1], FuzzySetModule)
        if is_taken or (is_new and folded(signature.name) in own):
            raise NmnError(f"the module {signature.name} is given twice")
        found[signature.network] = signature, net
        if is_new:
            if hasattr(nn.ModuleDict(), signature.name):  # such as `double` or `type`
                message = f"torch keeps the name {signature.name} for itself"
                raise NmnError(message, hint=f"call the module {signature.name.capitalize()}")
            own[folded(signature.name)] = signature
            for form in signature.forms:
                found.setdefault(form.network, (form, net))
    for name, built_in in BUILT_IN.items():
        if built_in.operator and folded(name) in own:
            found.setdefault(built_in.network, (built_in, fuzzy_sets()[name]))
    return found


class Networks(dict[str, nn.Module]):
    """The networks of one run, by `Signature.network`. Derived ones are bound when first used."""

    def __init__(self, nets: Mapping[str, nn.Module], contexts: ContextFormat) -> None:
        super().__init__({k: net for k, net in nets.items() if not isinstance(net, DerivedModule)})
        self._all, self._contexts = nets, contexts

    def __missing__(self, name: str) -> nn.Module:
        net = self._all.get(name)
        if isinstance(net, DerivedModule):
            return self.setdefault(name, net.bound(self, self._contexts))
        if name == "Or":  # a round's subject is a union, though its program may have no Or
            return algebra.Or()
        raise KeyError(name)


def _signature(key: object, net: object) -> Signature:
    if isinstance(key, Signature):
        if lookup(key.name) != key and not is_built_in(key):
            validate(key)
        signature = key
    elif isinstance(net, FuzzySetModule) and key in _BUILT_IN:  # whatever a plug-in is called
        signature = _BUILT_IN[str(key)]
    elif isinstance(key, str) and (known := lookup(key) or _BUILT_IN.get(key)):
        signature = known
    else:
        close = nearest(str(key), [s.name for s in registered()])
        hint = 'a new module has its Signature as the key: {Signature("More", 2, "context"): net}'
        message = f"unknown module {shortened(repr(key))}"
        raise NmnError(message, hint=f"did you mean {close[0]}?" if close else hint)
    if signature.name == "Exclude":
        raise NmnError("Exclude has no network: it is lowered to Find, Not and And")
    if signature.number is not None:
        raise NmnError(f"{signature.name} has no network: a number is itself")
    if not isinstance(net, nn.Module):
        message = f"the module {signature.name} is {shortened(repr(net))}, not a torch.nn.Module"
        raise NmnError(message, hint="give an instance, such as MyFind()")
    return signature
