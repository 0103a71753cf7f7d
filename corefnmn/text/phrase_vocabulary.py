"""A vocabulary that takes any text, since a new one is read by its pretrained phrase vector."""

from dataclasses import fields, replace

from pydantic.dataclasses import dataclass

from corefnmn.io.validation import STRICT
from corefnmn.text.closed_vocabulary import CONNECTIVES, ClosedVocabulary
from corefnmn.text.lexicon import Lexicon, bare_words, joined, text_module
from corefnmn.text.vocabulary import is_most, refuse_operators
from nmn_lang.errors import NmnError, Span
from nmn_lang.signatures import EXTREMES


@dataclass(frozen=True, config=STRICT)
class PhraseVocabulary(ClosedVocabulary):
    """A text that training showed is its word, and any other stands for itself."""

    def rule(self, module: str) -> str:
        learned = ClosedVocabulary.rule(self, module)
        return f"{learned}, or a phrase like one" if learned and not is_most(module) else learned

    def read(self, module: str, text: str | None, span: Span | None = None) -> str | None:
        """A new text is refused if it has a negation, or joins texts that are known."""
        known = self.phrases.get(text_module(module))
        if text is None or is_most(module) or not known:
            return ClosedVocabulary.read(self, module, text, span)
        if text in known:
            return known[text]
        refuse_operators(module, text, span, self._is_find_phrase)
        phrase, known = self.phrase(text), self.meanings(module)
        if meant := known.get(phrase) or known.get(joined(phrase)):
            return meant
        words = phrase.split()
        named = [*dict.fromkeys(known.get(word, word) for word in words if word in known)]
        if named and any(word in CONNECTIVES for word in words):
            kept = [known.get(word, word) for word in words if word in known or word in CONNECTIVES]
            raise self._refusal(module, text, kept, span)
        if negation := next((word for word in words if CONNECTIVES.get(word) == "~"), None):
            message = f"'{negation}' cannot stand inside the text of {module}"
            raise NmnError(message, span, "negate the module, as in ~Find[red]")
        if len(named) > 1:
            raise self._refusal(module, text, named, span)
        if not phrase:
            raise NmnError(f"the text of {module} has no words", span)
        return phrase

    def unknown(self, text: str) -> list[str]:
        phrase = self.phrase(text)
        known = {word for module in self.phrases for word in self.meanings(module)}
        known.update(EXTREMES)
        return (
            []
            if {phrase, joined(phrase)} & known
            else [w for w in phrase.split() if w not in known]
        )

    def meanings(self, module: str) -> dict[str, str]:
        """The module's texts, and the questions' words for them, each with the word it means."""
        senses = self.lexicon.senses_for(module) if self.lexicon else {}
        return senses | self.phrases.get(text_module(module), {})

    def new_phrase(self, module: str, text: str | None) -> str | None:
        """A text as it is read, if the module has not learned it."""
        phrase = self.read(module, text) if text else None
        return None if phrase is None or phrase in self.takes(module) else phrase


def as_read_by(text_encoder: str | None, vocabulary: ClosedVocabulary) -> ClosedVocabulary:
    """The same tables, taking any phrase if there is a text encoder, and else only their own."""
    kind = PhraseVocabulary if text_encoder else ClosedVocabulary
    tables = {field.name: getattr(vocabulary, field.name) for field in fields(vocabulary)}
    return vocabulary if type(vocabulary) is kind else kind(**tables)


def with_names_alike(vocabulary: ClosedVocabulary) -> ClosedVocabulary:
    """With a lexicon in which all of Find's words share one embedding.

    The generator then needs far fewer questions, and reads a label that none of them has.
    """
    if (lexicon := vocabulary.lexicon) is None or not lexicon.senses_for("Find"):
        return vocabulary
    names, compounds = dict(lexicon.senses_for("Find")), dict.fromkeys(lexicon.compounds)
    for text in vocabulary.takes("Find"):
        for form in (" ".join(bare_words(text)) + ending for ending in ("", "s", "es")):
            is_new = joined(form) not in lexicon.word_ids or joined(form) in vocabulary.answers
            if is_new and _is_spelled(form, text):
                names.setdefault(joined(form), text)
                compounds |= {form: None} if " " in form else {}
    alike = [name for name in names if not _has_other_use(name, lexicon)]
    lexicon = replace(
        lexicon,
        words=tuple(dict.fromkeys([*lexicon.words, *names])),
        senses=lexicon.senses | {"Find": names},
        compounds=tuple(compounds),
        alike=dict.fromkeys(alike[1:], alike[0]) if alike else {},
    )
    return replace(vocabulary, lexicon=lexicon)


def _is_spelled(form: str, text: str) -> bool:
    """Whether English writes the text, or its plural, so."""
    takes_es = text.endswith(("s", "x", "z", "ch", "sh"))
    return joined(form) in (joined(text), joined(text) + ("es" if takes_es else "s"))


def _has_other_use(word: str, lexicon: Lexicon) -> bool:
    others = (senses for module, senses in lexicon.senses.items() if module != "Find")
    return word in lexicon.idle or any(word in senses for senses in others)
