"""The part of the language that one model runs. It needs no torch, unless a plug-in does."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from corefnmn.core.bound_program import available_modules, bind, refusal
from corefnmn.families.registry import find_model
from nmn_lang.compiler.checker import check
from nmn_lang.errors import Diagnostic, NmnError, Source, raise_errors
from nmn_lang.signatures import OPERATORS, Signature, is_built_in, registered

if TYPE_CHECKING:
    from corefnmn.inference.network import Network


class Dialect:
    """A model's modules and words, read from its folder. Its weights are left on the disk."""

    def __init__(self, model: str | Path) -> None:
        self.name = str(model)
        self._family, self._folder = find_model(model)
        self._config, self.vocabulary = self._family.read_folder(self._folder)
        self.modules = available_modules(self._config, self.vocabulary)
        self._plugin_errors: dict[str, tuple[Diagnostic, ...]] = {}

    def check(self, source: Source) -> list[Diagnostic]:
        """Raise `NmnError` for a program that `nmn run` refuses, or else return its warnings."""
        bound = bind(source.text, self._config, self.vocabulary, name=source.name)
        raise_errors(
            replace(error, span=node.word_span)
            for node in bound.program.nodes()
            for error in self._errors_of_plugin(node.signature)
        )
        return list(bound.warnings)

    def runs(self, form: Signature) -> bool:
        """Whether the model can run one form of a module, such as And on truths."""
        return refusal(form, self.modules) is None and not self._errors_of_plugin(form)

    @cached_property
    def forms(self) -> list[Signature]:
        """All that it runs, but for numbers. A comparison stays, even if its name is hidden."""
        signatures = dict.fromkeys([*registered(), *OPERATORS.values()])
        forms = [form for signature in signatures for form in signature.forms if self.runs(form)]
        if not forms:
            raise NmnError(f"the model {self.name} is a baseline, which runs no modules")
        return forms

    def reads(self, module: str, text: str) -> bool:
        """Whether the module takes this text, with neither an error nor a warning."""
        try:
            meaning = self.vocabulary.read(module, text)
        except NmnError:
            return False
        return meaning is not None and not self.vocabulary.unknown(text)

    def words(self, module: str) -> list[str]:
        """The texts that are listed for a module."""
        listed = self.vocabulary.takes(module)
        return [text for text in listed if text.isprintable() and self.reads(module, text)]

    def reads_any_text(self, module: str) -> bool:
        """Whether a writer should go beyond `words`: the model reads more, or it lists none."""
        return self.vocabulary.barred_words(module) is not None or not self.words(module)

    def _errors_of_plugin(self, signature: Signature) -> tuple[Diagnostic, ...]:
        """Why a plug-in that the model was not trained with cannot run in it, if it cannot.

        Only the network can tell, by building it. The plug-in has imported torch already.
        """
        name = signature.name
        if is_built_in(signature) or name in self._config.modules:
            return ()
        if name not in self._plugin_errors:
            self._plugin_errors[name] = ()
            try:
                self._network.require_plugins([name])
            except NmnError as error:
                self._plugin_errors[name] = error.diagnostics
        return self._plugin_errors[name]

    @cached_property
    def _network(self) -> "Network":
        return self._family.load_network(self._folder)


def diagnose(source: Source, dialect: Dialect | None) -> list[Diagnostic]:
    """A program's errors, or else its warnings. With no model, its words are not looked at."""
    try:
        return dialect.check(source) if dialect else check(source.text, name=source.name)
    except NmnError as error:
        return list(error.diagnostics)
