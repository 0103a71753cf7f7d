import pytest

from nmn_lang import register
from tests.nmn_lang.backend.world import (
    TYPED,
    sets_library,
    typed_library,
)


@pytest.fixture(params=["built in", "plug-ins"])
def with_types(request):
    """What makes a library that runs every registered module."""
    if request.param == "built in":
        return sets_library
    for signature in TYPED:
        register(signature)
    return typed_library
