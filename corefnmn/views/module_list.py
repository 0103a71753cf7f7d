"""What `nmn modules` prints: each module's signature, and the words that a model takes for it."""

import textwrap

from corefnmn.text.vocabulary import Vocabulary, listed
from nmn_lang.errors import printable
from nmn_lang.signatures import Signature, registered
from nmn_lang.syntax.tree import usage

_MOST_LISTED_ANSWERS = 100  # the JSON has all


def as_text(model: str, vocabulary: Vocabulary, known: set[str]) -> str:
    """The modules as a table. `known` holds the names of those that the model has."""
    lines = []
    for signature in registered():
        operator = {1: ", {}a", 2: ", a {} b"}[signature.arity] if signature.operator else ""
        written = usage(signature) + operator.format(signature.operator)
        lines.append(f"{written:<19} {signature.output:<10} {signature.summary}")
        rule = _text_rule(signature, vocabulary) if signature.name in known else "not in this model"
        lines += _indented(rule, 31)
    lines += ["", f"The words are those of the model {model}. Its answers:"]
    more = len(vocabulary.answers) - _MOST_LISTED_ANSWERS
    ending = f", and {more:,} more" if more > 0 else ""
    lines += _indented(listed(vocabulary.answers[:_MOST_LISTED_ANSWERS]) + ending, 2)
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
        }
        for s in registered()
    ]
    return {"model": model, "modules": modules, "answers": vocabulary.answers}


def _text_rule(signature: Signature, vocabulary: Vocabulary) -> str:
    if signature.text == "none":
        return ""
    default = f" (default {signature.default_text})" if signature.default_text else ""
    return f"text{default}: {vocabulary.rule(signature.name) or 'optional, and ignored'}"


def _indented(text: str, indent: int) -> list[str]:
    return [" " * indent + line for line in textwrap.wrap(text, 80 - indent)]
