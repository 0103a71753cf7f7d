"""Runs programs on image features in PyTorch, batched and with gradients.

`Executor` is the entry: give it a `torch.nn.Module` for each module that your programs use.
`fuzzy_sets` supplies those that need no weights. This is the only part of `nmn_lang` that imports
torch. docs/executor.md is the manual, and docs/batching.md explains the batching.
"""

from nmn_lang.backend.calls import Calls, Images
from nmn_lang.backend.executor import Executor
from nmn_lang.backend.fuzzy import fuzzy_sets

__all__ = ["Calls", "Executor", "Images", "fuzzy_sets"]
