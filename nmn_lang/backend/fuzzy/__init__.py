"""The modules that need no weights, on maps that are fuzzy sets.

A map gives each position's probability of being in a set, so it may be empty, and its sum is a
count. A truth, a number or an attribute is a distribution. Shapes are named as in `calls.py`.
"""

from typing import Literal

from torch import nn

from nmn_lang.backend.fuzzy import algebra, comparisons, selections
from nmn_lang.backend.fuzzy.algebra import TINY, FuzzySetModule, safe_log
from nmn_lang.errors import NmnError

__all__ = ["TINY", "FuzzySetModule", "Logic", "fuzzy_sets", "safe_log"]

Logic = Literal["minmax", "product"]


def fuzzy_sets(logic: Logic = "minmax") -> dict[str, nn.Module]:
    """Every built-in module but Find, Relocate and Describe, for an `Executor`.

    Filter works through the executor's Find, and Same through its Describe. Most needs `boxes`.

    With `minmax`, And is a minimum, and Or and Exist are maxima. Those pass their gradient to one
    input or one position, which is too little to learn from yes and no alone. `product` treats
    positions as independent probabilities, as Count always does, and passes it to all.
    Its price is that `a & a` is less than `a` where `a` is in doubt.
    """
    if logic not in ("minmax", "product"):
        raise NmnError(f"unknown logic '{logic}'", hint="it is minmax or product")
    is_product = logic == "product"
    return {
        "Refer": algebra.Refer(),
        "Not": algebra.Not(),
        "And": algebra.And(is_product),
        "Or": algebra.Or(is_product),
        "Exist": algebra.Exist(is_product),
        "Count": algebra.Count(),
        "Scene": selections.Scene(),
        "Filter": selections.Filter(),
        "Same": selections.Same(is_product),
        "Most": selections.Most(is_product),
        "Equal": comparisons.Equal(),
        "Greater": comparisons.Greater(),
        "Less": comparisons.Less(),
        "Not:truth": comparisons.Not(),
        "And:truth": comparisons.And(is_product),
        "Or:truth": comparisons.Or(is_product),
    }
