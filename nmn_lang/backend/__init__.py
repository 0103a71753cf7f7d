"""Runs programs on image features in PyTorch, batched and with gradients.

`Executor` is the entry: give it a `torch.nn.Module` for each module that your programs use.
`fuzzy_sets` supplies those that need no weights. This is the only part of `nmn_lang` that imports
torch. docs/executor.md is the manual.

Each program is lowered to a table of integers (`table`, `pieces`), a batch's tables are joined
(`join`), and `schedule` makes one plan of them. `execute` runs it in this order:

1. Hoisted work, which reads no map, once for each module: every Find, each projection of the
   images, each Relocate's kernel, and each Refer's match against the pool's keys.
2. Waves of cheap algebra on maps. A wave is one module's calls from all dialogs, so the k-th
   referring round of every dialog runs at the same time.
3. The contexts that other modules take, and the rounds' last modules, from all rounds at once.

If the pool needs the model's own answers, the plan has such a stage for each round.
"""

from nmn_lang.backend.calls import Calls, Images
from nmn_lang.backend.executor import Executor
from nmn_lang.backend.fuzzy import fuzzy_sets

__all__ = ["Calls", "Executor", "Images", "fuzzy_sets"]
