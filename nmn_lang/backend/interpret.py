"""One dialog, one node at a time: slow, plain, and the oracle that the plan is tested against."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from nmn_lang.backend.calls import Calls, Entries, Images, Pool, Trace, call_once, projection
from nmn_lang.backend.execute import AnswerHistory
from nmn_lang.backend.executor import Executor
from nmn_lang.backend.modules import Networks
from nmn_lang.backend.table import Argument, answer_enters_key, names_things
from nmn_lang.backend.values import certain, widened
from nmn_lang.compiler.lowering import Dag, Entry, Step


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
    last_steps = dag.rounds
    contexts = executor.context_format
    nets = Networks(dict(executor.nets.items()), contexts)
    results: list[Tensor] = []  # what each step's module returned: [1, N] for a map
    values: list[Tensor] = []  # the same, as other modules take them
    numbers = 1 + max(image.features.shape[1], *(step.signature.number or 0 for step in dag.steps))
    keys: list[Tensor] = []  # each [1, K]
    referred = []

    def context(index: int) -> Tensor:
        return contexts.to_context(dag.steps[index].signature, results[index])

    def inputs(step: Step) -> list[Tensor]:
        """Inputs of one type have the same columns."""
        given = [*zip(step.signature.inputs, map(values.__getitem__, step.inputs), strict=True)]
        columns = {"number": numbers}
        for type_, tensor in given:
            columns[type_] = max(columns.get(type_, 0), tensor.shape[1])
        return [widened(tensor, columns[type_]) for type_, tensor in given]

    def key(entry: Entry) -> Tensor:
        is_round = entry.is_subject and entry.round > 0
        is_round = is_round and answer_enters_key(dag.steps[last_steps[entry.round - 1]].signature)
        if not is_round:
            answer = torch.zeros_like(texts[0])[None]
        elif callable(chosen):
            answer = answers.index_select(0, chosen(context(last_steps[entry.round - 1])))
        else:
            answer = answers.index_select(0, chosen[entry.round - 1 : entry.round])
        mentions = dag.mentions(entry)
        in_find = [names_things(dag.steps[i].signature) for i in mentions]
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
        if step.signature.number is not None:
            results.append(certain(zero + step.signature.number, numbers, texts[index]))
            values.append(results[-1])
            continue
        net = nets[step.signature.network]
        pool = None
        if step.pool:
            entries = dag.pool[: step.pool]
            keys += map(key, entries[len(keys) :])
            places = torch.arange(step.pool, device=device)[None]
            distance = torch.tensor([[step.round - e.round for e in entries]], device=device)
            maps = torch.cat([results[entry.step] for entry in entries])
            pool = Pool(torch.cat(keys), places, zero, zero, 1, distance, maps[None])
        calls = Calls(image, texts[index][None], zero, zero, zero, 1, pool, all_strings=[step.text])
        calls = replace(
            calls,
            projected=projection(net, image),
            candidates=[contexts.candidates],
            signature=step.signature,
        )
        result = call_once(net, calls, *inputs(step))
        if pool is not None:
            referred.append((zero + index, result))
            result = result @ maps
        if step.signature.output == "attention" and image.valid is not None:
            result = result * image.valid
        results.append(result)
        is_map = step.signature.output == "attention"
        values.append(result if is_map else contexts.to_value(step.signature, calls, result))

    keys += map(key, dag.pool[len(keys) :])
    blank = image.features.new_zeros(1, image.features.shape[1])
    gives_map = [step.signature.output == "attention" for step in dag.steps]
    return Trace(
        torch.cat([result if ok else blank for result, ok in zip(results, gives_map, strict=True)]),
        torch.cat([blank.new_zeros(0, executor.context_size), *map(context, last_steps)]),
        torch.cat([blank.new_zeros(0, executor.key_size), *keys]),
        referred,
    )
