"""Fits a JSON Lines data set and a network to each other, and refuses what could not be run."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from corefnmn.core import plugins
from corefnmn.core.bound_program import refusal
from corefnmn.core.config import ModelConfig
from corefnmn.datasets.dialogs import without_refer
from corefnmn.datasets.jsonl import words
from corefnmn.datasets.jsonl.records import Record, Round
from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.datasets.jsonl.swaps import Swaps
from corefnmn.families.classifier.grid_images import is_digit_grid
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.io.formats import errors_at
from corefnmn.text.answers import AnswerSpellings
from corefnmn.text.vocabulary import is_most
from nmn_lang.compiler.checker import forms_used
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError, printable, shortened
from nmn_lang.signatures import TEXT_AS_IN, is_built_in
from nmn_lang.syntax.printers import spelled
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node, rewritten

_SAMPLE = 16  # images that tell whether the data is of digit grids
_log = logging.getLogger(__name__)


def fitted_config(train: JsonLines, config: ModelConfig) -> ModelConfig:
    """With the plug-ins' modules that the programs use, and whether the images are digit grids."""
    own = {}
    for place, round_ in train.placed_rounds(without_image=True):
        for name in _own_modules(round_.program) if round_.program is not None else ():
            if name not in config.modules and name not in plugins.additions():
                hint = "give it one with corefnmn.register"
                raise NmnError(f"{place}: {name} has a signature, but no network", hint=hint)
            own[name] = name
    sample = (train.fetch([i])[0].numpy() for i in range(0, len(train), 1 + len(train) // _SAMPLE))
    are_grids = config.digit_grids and np.mean(list(map(is_digit_grid, sample))) > 0.5
    return replace(config, modules=own | config.modules, digit_grids=bool(are_grids))


def used_modules(train: JsonLines, config: ModelConfig) -> set[str]:
    """The modules of its programs; and every plug-in, if a search is to find some programs."""
    programs = {round_.program for round_ in train.all_rounds() if round_.program is not None}
    used = {node.module for node in Program(list(programs)).nodes()}
    return used if train.has_programs else used | config.modules.keys()


def for_training(
    examples: JsonLines, network: ClassifierNetwork, *, supervised: bool = False
) -> tuple[JsonLines, JsonLines]:
    """The splits to learn from and to validate on. Questions are kept only if they teach.

    `supervised` says that the maps and objects are targets.
    """
    generator = network.generator
    learns = generator is not None and generator.training
    asked = bool(network.baseline) or (learns and bool(words.questions(examples.all_rounds())))
    asked = asked or not examples.has_programs
    train = _in_its_words(examples, network, keep_questions=asked)
    _check_usage(network, train)
    _report_unseen(train, supervised)
    if supervised:
        _report_contradictions(train)
    if network.config.baseline == "question":
        _require(train, "question", "the question baseline reads nothing else")
    if asked and generator is not None:
        _refuse_longer(train, generator.limit)
        questions = words.questions(train.all_rounds())
        swaps = Swaps(questions, generator.lexicon) if questions else None
        train = train.with_records(train.records, swaps)
        _report_texts(*words.found(questions, generator.lexicon))
    if (valid := train.valid_split()) is train:
        return train, train if network.baseline else _of_one_kind(train)
    valid = _of_one_kind(valid) if asked and generator is not None else valid
    if not (asked and generator is not None and valid.has_questions):
        _require(valid, "program", "it is validated on gold programs")
        valid = _runnable(valid, network)
    return train, _in_its_words(valid, network, keep_questions=asked, strict=False)


def for_scoring(examples: JsonLines, network: ClassifierNetwork, *, gold: bool) -> JsonLines:
    """Refuses rounds that the network could not run, from `gold` programs or from questions."""
    if network.baseline is None and gold:
        _require(examples, "program", "gold programs are to be run")
    elif network.config.baseline != "image":
        _require(examples, "question", "only gold programs run without one")
    examples = _in_its_words(examples, network, keep_questions=True, strict=gold)
    known = network.vocabulary.answer_ids
    if count := sum(round_.answer not in known for round_ in examples.rounds()):
        _log.warning("rounds whose answer the model lacks, and so gets wrong: %d", count)
    if gold and network.phrases is not None:
        texts = {
            t for r in examples.rounds() if r.program is not None for t in words.texts(r.program)
        }
        if new := sorted(spelled(*t) for t in texts if network.phrases.vocabulary.new_phrase(*t)):
            listed = printable(shortened(", ".join(new), 200))
            _log.warning("texts that are new to the model, and are read as others: %s", listed)
    return examples


def for_probing(examples: JsonLines, network: ClassifierNetwork) -> JsonLines:
    """The probe tests a program's steps, so it passes over a dialog that lacks one."""
    records = examples.records
    if count := sum(any(r.program is None for r in record.rounds) for record in records):
        _log.warning("dialogs that lack a program, and so are not probed: %d", count)
    return _in_its_words(examples, network, keep_questions=True)


def _of_one_kind(valid: JsonLines) -> JsonLines:
    """Validation runs all questions, or all programs. If it can do neither, it takes the former."""
    if valid.has_questions or valid.has_programs:
        return valid
    kept = [record for record in valid.records if all(r.question for r in record.rounds)]
    if not kept:
        _require(valid, "question", "another round has no program to validate on")
    left_out = len(valid.records) - len(kept)
    _log.warning("dialogs that lack a question, and so are not validated on: %d", left_out)
    return valid.with_records(kept)


def _require(examples: JsonLines, key: str, reason: str) -> None:
    for place, round_ in examples.placed_rounds():
        if getattr(round_, key) is None:
            raise NmnError(f"{place}: it needs a {key}, since {reason}")


def _refuse_longer(examples: JsonLines, limit: int) -> None:
    for place, round_ in examples.placed_rounds(without_image=True):
        if round_.question and round_.program is not None and round_.program.size > limit:
            message = f"{place}: the generator cannot write {round_.program.size} modules"
            raise NmnError(message, hint=f"model.max_modules is {limit}; raise it in --config")


def _in_its_words(
    examples: JsonLines, network: ClassifierNetwork, *, keep_questions: bool, strict: bool = True
) -> JsonLines:
    """With texts and answers in the network's words. Unless `strict`, what it cannot read stays."""
    read, answer_of = _program_reader(network), _answer_reader(network)

    def read_round(round_: Round, place: str) -> Round:
        question, program = round_.question if keep_questions else None, round_.program
        try:
            with errors_at(place):
                if program is not None and network.baseline is None:
                    maps = {read(tree): cells for tree, cells in round_.maps.items()}
                    round_ = replace(round_, program=read(program), maps=maps)
        except NmnError:
            if strict:
                raise
        return replace(round_, question=question, answer=answer_of(round_))

    def read_record(record: Record) -> Record:
        rounds = (read_round(r, record.place(n)) for n, r in enumerate(record.rounds, 1))
        return replace(record, rounds=tuple(rounds))

    return examples.with_records(
        list(map(read_record, [*examples.records, *examples.without_image]))
    )


def _runnable(valid: JsonLines, network: ClassifierNetwork) -> JsonLines:
    """Without the dialogs that use words or modules which training never shows."""
    read, kept, faults = _program_reader(network), [], []
    for record in valid.records:
        try:
            with errors_at(record.origin):
                for round_ in record.rounds if network.baseline is None else ():
                    read(round_.program)
            kept.append(record)
        except NmnError as error:
            faults.append(error)
    if not kept:
        raise faults[0]
    if faults:
        first = f"{faults[0].diagnostics[0].place}{faults[0].message}"
        _log.warning("valid dialogs left out: %d, as %s", len(faults), printable(first))
    return valid.with_records(kept)


def _program_reader(network: ClassifierNetwork) -> Callable[[Node | None], Node]:
    modules = network.module_names

    def word(_: int, node: Node) -> tuple[str, str | None]:
        if node.signature.text == "none":
            return node.module, None
        return node.module, network.vocabulary.read(node.module, node.argument, node.word_span)

    @cache
    def read(program: Node) -> Node:
        plain = program if network.config.refer else without_refer(program)
        assert isinstance(plain, Node)
        for node, form in forms_used(Program([plain])):
            if error := refusal(form, modules, node.span):
                raise error
        result = rewritten(plain, word)
        network.require_plugins(_own_modules(program))
        return result

    return read


def _answer_reader(network: ClassifierNetwork) -> Callable[[Round], str]:
    """A model may have both the count "one" and the digit "1". The program says which is meant."""
    spellings, own = network.vocabulary.answer_spellings, plugins.chosen(network.config.modules)
    of_plugins = {name: AnswerSpellings(own[name].answers) for name in own if own[name].answers}

    def read(round_: Round) -> str:
        if round_.program is None or round_.count is not None:
            return spellings.nearest(round_.answer)
        if of_plugin := of_plugins.get(round_.program.signature.network):
            return of_plugin.nearest(round_.answer)
        return spellings.preferred(round_.answer)

    return read


def _own_modules(program: Node) -> list[str]:
    return [n.module for n in Program([program]).nodes() if not is_built_in(n.signature)]


def _report_unseen(train: JsonLines, supervised: bool) -> None:
    """Warn of texts that only questions without an image have, since no module can learn them."""
    if not train.has_programs:  # the search may use any text
        return
    rounds = (round_ for record in train.without_image for round_ in record.rounds)
    unseen = {text for r in rounds if r.program is not None for text in words.texts(r.program)}
    unseen -= {t for r in train.rounds() if r.program is not None for t in words.texts(r.program)}
    unseen -= {t for thing in train.things() if supervised for t in words.texts_of(thing)}
    if named := sorted(spelled(module, text) for module, text in unseen if not is_most(module)):
        listed = printable(shortened(", ".join(named), 200))
        _log.warning("texts that no image shows, so that their answers mean nothing: %s", listed)


def _report_contradictions(train: JsonLines) -> None:
    """Warn of an Exist or a Count of one Find whose answer the image's objects belie."""
    places = []
    for index in range(len(train)):
        things = train.objects(index)
        for round_ in train.rounds_about(index):
            if things is None or round_.program is None or round_.program.size != 2:
                continue
            for module, text in words.texts(round_.program):
                count = sum(text in thing.labels for thing in things)
                said = {"yes": max(count, 1), "no": 0}.get(round_.answer, round_.count)
                is_settled = module == "Find" and (text in train.labels or not things)
                if is_settled and round_.program.module in ("Exist", "Count") and said != count:
                    places.append(train.origin(index))
    if places:
        message = "answers that their image's objects contradict: %d; first, about the image of %s"
        _log.warning(message, len(places), printable(places[0]))


def _check_usage(network: ClassifierNetwork, train: JsonLines) -> None:
    """Refuse to train a part that no round uses."""
    rounds = list(train.placed_rounds())
    library, own = network.library, plugins.chosen(network.config.modules)
    programs = {round_.program for _, round_ in rounds if round_.program is not None}
    used = {step.module for program in programs for step in lower(Program([program])).steps}
    if network.generator is not None and any(round_.program is None for _, round_ in rounds):
        used |= set(network.generator.lexicon.modules)  # the search may write any of them
    used |= {TEXT_AS_IN[name] for name in used & TEXT_AS_IN.keys() - own.keys()}  # they call those
    imageless = {r.program for d in train.without_image for r in d.rounds if r.program is not None}
    without_image = {node.module for node in Program(list(imageless)).nodes()}
    for name in sorted({*library.nets, *library.own} - used):
        learns = any(weight.requires_grad for weight in library.net(name).parameters())
        if learns and not library.training:  # it was named
            raise NmnError(f"no training program uses {name}, so it cannot be trained")
        if learns and name in own:
            _log.warning("no training program uses %s, so %s learns nothing", name, own[name].name)
        elif learns and network.config.library == "paper" and name in without_image:
            _log.warning("only questions without an image use %s, so it learns nothing", name)
    generator = network.generator
    is_named = generator is not None and generator.training and not network.training
    if is_named and not any(round_.question for round_ in train.all_rounds()):
        raise NmnError("no training round has a question, so the generator cannot be trained")
    for place, round_ in rounds:
        last = None if round_.program is None else own.get(round_.program.signature.network)
        if last and last.answers and round_.answer not in last.answers:
            allowed, given = shortened(" or ".join(last.answers)), shortened(round_.answer)
            raise NmnError(f"{place}: {last.name} answers {allowed}, not '{given}'")


def _report_texts(found: int, total: int, missed: Counter[words.Text]) -> None:
    if not total:
        return
    share = f"{np.floor(1000 * found / total) / 10:g}%"
    most = ", ".join(
        spelled(module, shortened(text)) for (module, text), _ in missed.most_common(3)
    )
    rest = f"; most often missing: {printable(most)}" if missed else ""
    _log.info("found %s of %s text arguments in their questions%s", share, f"{total:,}", rest)
