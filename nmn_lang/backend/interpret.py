"""One dialog, one node at a time: slow, plain, and the oracle that the plan is tested against."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from nmn_lang.backend.calls import Calls, Entries, Images, Pool, Trace
from nmn_lang.backend.execute import AnswerHistory
from nmn_lang.backend.executor import Executor
from nmn_lang.backend.table import Argument
from nmn_lang.compiler.lowering import Dag, Entry


def interpret(
    dag: Dag,
    executor: Executor,
    image: Images,
    embed: Callable[[Argument], Tensor],
    history: AnswerHistory,
) -> Trace:
    """Run a DAG on a batch of one image. `embed` gives an argument's text vector, [T]."""
    device, (answers, chosen, questions) = image.features.device, history
    pool_keys = executor.pool_keys
    assert pool_keys is not None
    zero = torch.zeros(1, dtype=torch.long, device=device)
    texts = [embed(Argument(step.signature, step.text)) for step in dag.steps]
    last_steps = [turn.step for turn in dag.turns if turn.kind == "round"]
    values: list[Tensor] = []  # each [1, N] or [1, C]
    keys: list[Tensor] = []  # each [1, K]
    referred = []

    def key(entry: Entry) -> Tensor:
        is_round = entry.is_subject and entry.round > 0
        if not is_round:
            answer = torch.zeros_like(texts[0])[None]
        elif callable(chosen):
            answer = answers.index_select(0, chosen(values[last_steps[entry.round - 1]]))
        else:
            answer = answers.index_select(0, chosen[entry.round - 1 : entry.round])
        mentions = dag.mentions(entry)
        in_find = [dag.steps[i].module == "Find" for i in mentions]
        places = torch.arange(len(mentions), device=device)
        return pool_keys(
            Entries(
                is_subject=torch.tensor([entry.is_subject], device=device),
                answers=answer,
                answer=zero,
                texts=torch.cat([answer[:0], *(texts[i][None] for i in mentions)]),
                argument=places,
                in_find=torch.tensor(in_find, dtype=torch.bool, device=device),
                entry=zero.repeat(len(mentions)),
                place=places,
                places=len(mentions),
                question=None if questions is None else questions[entry.round - 1][None] * is_round,
                all_strings=[dag.steps[i].text for i in mentions],
            )
        )

    for index, step in enumerate(dag.steps):
        net = executor.nets[step.module]
        pool = None
        if step.pool:
            entries = dag.pool[: step.pool]
            keys += map(key, entries[len(keys) :])
            places = torch.arange(step.pool, device=device)[None]
            distance = torch.tensor([[step.round - e.round for e in entries]], device=device)
            maps = torch.cat([values[entry.step] for entry in entries])
            pool = Pool(torch.cat(keys), places, zero, zero, 1, distance, maps[None])
        calls = Calls(image, texts[index][None], zero, zero, zero, 1, pool, all_strings=[step.text])
        if project := getattr(net, "project", None):
            calls = replace(calls, projected=project(image))
        if hoist := getattr(net, "hoist", None):
            calls = replace(calls, hoisted=hoist(calls))
        value = net(calls, *(values[i] for i in step.inputs))
        if pool is not None:
            referred.append((zero + index, value))
            value = value @ maps
        if step.signature.output == "attention" and image.valid is not None:
            value = value * image.valid
        values.append(value)

    keys += map(key, dag.pool[len(keys) :])
    blank = image.features.new_zeros(1, image.features.shape[1])
    gives_map = [step.signature.output == "attention" for step in dag.steps]
    return Trace(
        torch.cat([value if ok else blank for value, ok in zip(values, gives_map, strict=True)]),
        torch.cat([blank.new_zeros(0, executor.context_size), *(values[i] for i in last_steps)]),
        torch.cat([blank.new_zeros(0, executor.key_size), *keys]),
        referred,
    )
