import os

import pytest
import torch

from corefnmn import NmnError
from corefnmn.io.cache import TensorCache


def test_what_was_used_longest_ago_gives_way(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("COREFNMN_CACHE_GB", "0.0000025")
    cache, tensors = TensorCache("t"), {"x": torch.arange(250.0)}  # a little over 1,000 bytes
    for key in (b"a", b"b"):
        cache.write(key, tensors)
    for path in tmp_path.rglob("*.safetensors"):
        os.utime(path, (1, 1))
    assert cache.read(b"a")["x"].equal(tensors["x"])
    cache.write(b"c", tensors)
    assert [cache.read(key) is not None for key in (b"a", b"b", b"c")] == [True, False, True]
    monkeypatch.setenv("COREFNMN_CACHE_GB", "lots")
    with pytest.raises(NmnError, match="COREFNMN_CACHE_GB is a number of gigabytes, not 'lots'"):
        cache.write(b"d", tensors)
