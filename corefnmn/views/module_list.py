"""What `nmn modules` prints: each module's signature, and the words that a model takes for it."""

import textwrap

from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.errors import printable
from nmn_lang.signatures import BUILT_IN, MAX_NUMBER, Signature, registered
from nmn_lang.syntax.tree import operator_usage, usage

_NOTES = 33  # the column at which the lines under a module start


def as_text(model: str, vocabulary: Vocabulary, known: set[str]) -> str:
    """The modules as a table. `known` holds the names of those that the model has."""
    lines = []
    for signature in registered():
        lines.append(f"{_written(signature):<21} {signature.type:<10} {signature.summary}")
        if signature.name in known:
            notes = [_types(signature, known), text_rule(signature, vocabulary)]
        else:
            notes = ["not in this model"]
        lines += [line for note in notes for line in _indented(note, _NOTES)]
    lines.append(f"{'0, 1, 2, ...':<21} {'number':<10} itself, up to {MAX_NUMBER:,}")
    if BUILT_IN["Greater"].network not in known:
        lines += _indented("not in this model", _NOTES)
    lines += ["", f"The words are those of the model {model}. Its answers:"]
    lines += _indented(vocabulary.answer_rule(), 2)
    return "\n".join(map(printable, lines))


def as_json(model: str, vocabulary: Vocabulary, known: set[str]) -> dict[str, object]:
    modules = [
        {
            "name": s.name,
            "inputs": s.arity,
            "output": s.output,
            "text": s.text,
            "operator": s.operator,
            "words": vocabulary.takes(s.name),
            "available": s.name in known,
            "type": s.type,
            "forms": [{"inputs": list(form.inputs), "type": form.type} for form in s.forms],
        }
        for s in registered()
    ]
    return {"model": model, "modules": modules, "answers": vocabulary.answers}


def typed_usage(form: Signature) -> str:
    """One form of a module, such as `Count(attention) -> number` or `truth & truth -> truth`."""
    if form.operator and form.arity == 2:
        written = f" {form.operator} ".join(form.inputs)
    elif form.operator:
        written = f"{form.operator}{form.inputs[0]}"
    else:
        text = "[text]" if form.reads_text else ""
        written = form.name + text + (f"({', '.join(form.inputs)})" if form.inputs else "")
    return f"{written} -> {'answer' if form.type == 'context' else form.type}"


def _written(signature: Signature) -> str:
    """Such as `And(a, b), a & b`."""
    return usage(signature) + (f", {operator_usage(signature)}" if signature.operator else "")


def _types(signature: Signature, known: set[str]) -> str:
    """The types of a module's inputs, unless it takes only attentions."""
    forms = [form for form in signature.forms if form.network in known]
    if not any(form.takes_context for form in forms):
        return ""
    listed_forms = []
    for form in forms:
        gives = "" if form.type == signature.type else f" and gives a {form.type}"
        listed_forms.append(f"({', '.join(form.inputs)}){gives}")
    return f"takes {', or '.join(listed_forms)}"


def text_rule(signature: Signature, vocabulary: Vocabulary) -> str:
    """What may stand in a module's brackets, in words; empty if it has none."""
    if signature.text == "none":
        return ""
    default = f" (default {signature.default_text})" if signature.default_text else ""
    return f"text{default}: {vocabulary.rule(signature.name) or 'optional, and ignored'}"


def _indented(text: str, indent: int) -> list[str]:
    return [" " * indent + line for line in textwrap.wrap(text, 80 - indent)]
