"""The commands, options, settings and programs that the manual names in passing are real."""

import json
import re
from dataclasses import fields

import pytest
import torch.distributed.run
import typer

import corefnmn
import nmn_lang
from corefnmn.cli.app import app
from corefnmn.core.config import ModelConfig, TrainingConfig
from corefnmn.families.classifier import presets as classifier_presets
from corefnmn.families.photo.settings import Settings as PhotoSettings
from corefnmn.families.visdial import presets as visdial_presets
from corefnmn.training.settings import configure
from tests.manual import (
    PAGES,
    ROOT,
    blocks,
    commands,
    english_examples,
    name_of,
    rows,
    script_of,
    section,
    spans,
    split_commands,
)

DOCS = ROOT / "docs"
FLAG = re.compile(r"(?<![\w-])--?[a-z][\w-]*")
KEYS = {
    name: {field.name for field in fields(config)}
    for name, config in (("model", ModelConfig), ("training", TrainingConfig))
}
# The keys that settings.md need not list.
SET_BY_OPTIONS = {"backbone", "modules"}
SET_BY_TRAINING = {"backbone_grid", "backbone_size", "backbone_weights", "digit_grids"}
SET_BY_TRAINING |= {"feature_files", "thumbnails", "unused_modules"}


def options_by_command(command, words=()):
    own = {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
    found = {words: own | {"--help"}}
    for name, child in getattr(command, "commands", {}).items():
        found |= options_by_command(child, (*words, name))
    return found


OPTIONS = options_by_command(typer.main.get_command(app))


def unknown_in(arguments):
    """The words of an nmn command that name no command, or none of its options."""
    command = max((words for words in OPTIONS if (*arguments[: len(words)],) == words), key=len)
    rest = arguments[len(command) :]
    if command in [(), ("data",)]:
        return [word for word in rest if word not in {"COMMAND", *OPTIONS[command]}]
    return [word for word in rest if FLAG.fullmatch(word) and word not in OPTIONS[command]]


def flags_of_other_programs(page):
    text, scripts = page.read_text(), {script_of(line) for line in commands(page)} - {None}
    scripts |= {"corefnmn/authoring/notebook.py"} if "%%nmn" in text else set()
    flags = {f for s in scripts for f in re.findall(r'"(--[\w-]+)"', (ROOT / s).read_text())}
    if "torchrun" in text:
        flags |= set(FLAG.findall(torch.distributed.run.get_args_parser().format_help()))
    return flags


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_and_options(page):
    inline = spans(page.read_text())
    lines = [span for span in inline if span.startswith("nmn ")]
    started = re.findall(r'cmd = \{ ("nmn".*?) \}', "".join(blocks(page, "lua")))
    lines += [words.replace(",", "") for words in started]
    for _, *arguments in split_commands("\n".join(lines)):
        assert unknown_in(arguments) == [], arguments
    flags = {flag for span in inline if FLAG.match(span) for flag in FLAG.findall(span)}
    assert flags - set().union(*OPTIONS.values()) - flags_of_other_programs(page) == set()


def test_the_table_of_commands_has_each_with_its_own_options():
    listed = set()
    for names, does in rows((DOCS / "commands.md").read_text().partition("\n## ")[0]):
        first, *others = split_commands("\n".join(spans(names)))
        group = first[:1] if first[0] == "data" else []
        named = [first, *(group + words for words in others)]
        named += [span.split() for span in spans(does) if span.startswith("data ")]
        flags = FLAG.findall(" ".join(spans(does)))
        assert [word for words in named for word in unknown_in(words + flags)] == []
        listed |= {tuple(w for w in words if w.islower() and w[0] != "-") for words in named}
    assert listed == set(OPTIONS) - {(), ("data",)}


def test_presets():
    table = section(DOCS / "training.md", "Settings").partition("`--config FILE`")[0]
    assert {name for row in rows(table) for name in spans(row[0])} == {*classifier_presets.PRESETS}
    named = {name for page in PAGES for name in re.findall(r"--preset ([\w-]+)", page.read_text())}
    assert named <= {*classifier_presets.PRESETS, *visdial_presets.PRESETS, "dense"}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_settings_named_in_passing(page):
    family = visdial_presets if page.name == "visdial.md" else classifier_presets
    for span in spans(page.read_text()):
        if (key := re.fullmatch(r"(model|training)\.(\w+)", span)) and span != "training.json":
            assert key[2] in KEYS[key[1]], span
        elif span.startswith(('{"model"', '{"training"')):
            configure(family.PRESETS, "small", json.loads(span))


def keys_under(title):
    """Those in a table of settings.md, by section. A row's first key may name its section."""
    found = {"model": set(), "training": set()}
    text = section(DOCS / "settings.md", title)
    default = re.search(r"`(model|training)\b", title + text)[1]
    for row in rows(text):
        keys = spans(row[0])
        found[keys[0].rpartition(".")[0] or default] |= {key.rpartition(".")[2] for key in keys}
    return found


def test_the_page_of_settings_lists_all_that_a_user_can_set():
    tables = list(map(keys_under, ["`model`", "`training`", "VisDial", "Fine-tuning `photo`"]))
    listed = {name: set().union(*(table[name] for table in tables)) for name in KEYS}
    listed["model"] |= SET_BY_OPTIONS | SET_BY_TRAINING
    assert {name: listed[name] ^ KEYS[name] for name in KEYS} == {"model": set(), "training": set()}
    of_photo = keys_under("A photo model's `config.json`")["model"]
    assert of_photo == {field.name for field in fields(PhotoSettings)} - SET_BY_OPTIONS


def test_programs():
    """Each may use a map `a` and an earlier round, and the module of examples/odd.py."""
    corefnmn.load_plugin(ROOT / "examples" / "odd.py")
    inline = (span for page in PAGES for span in spans(page.read_text()))
    programs = {span for span in inline if re.match(r"[~A-Z][^\"]*\[(?!t\])", span)}
    assert "Count(~Find[dog])" in programs
    for program in programs:
        assert nmn_lang.check(f"let a = Find[4]; Count(a); {program}") == [], program


@pytest.mark.parametrize(("dialog", "program"), list(english_examples(DOCS / "digits.md")))
def test_the_questions_for_digits_get_their_programs(model, grid1, dialog, program):
    assert model.ask(dialog, grid1).rounds[-1].program == program
