"""The exported grammar, as llguidance reads it, against the checker."""

import random
import re
from functools import cache

import llguidance
import pytest
from llguidance import gbnf_to_lark as gbnf

from corefnmn import load_plugin
from corefnmn.authoring.dialect import Dialect, diagnose
from corefnmn.authoring.grammar import as_gbnf
from corefnmn.authoring.prompt import examples
from nmn_lang import parse, registered
from nmn_lang.errors import Source
from nmn_lang.syntax import limits


@cache
def characters(character_class):
    return [chr(code) for code in range(128) if re.fullmatch(character_class, chr(code))]


def sampled(grammar, count):
    """Sentences of a grammar. Its options are equally likely, and a repeat goes on by a coin."""
    rules, rng = gbnf.GrammarParser().parse(grammar), random.Random(0)

    def sentence(node):
        match node:
            case gbnf.LiteralNode(value):
                return re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], value)
            case gbnf.RegexNode(pattern):
                return rng.choice(characters(pattern))
            case gbnf.RuleRefNode(name):
                return sentence(rules[name].alternatives)
            case gbnf.AlternativeNode(options):
                return sentence(rng.choice(options))
            case gbnf.SequenceNode(parts):
                return "".join(map(sentence, parts))
            case gbnf.RepetitionNode(part, _, most):
                times = min(most, int(rng.expovariate(0.9)))
                return "".join(sentence(part) for _ in range(times))

    return [sentence(rules["root"].alternatives) for _ in range(count)]


class Bytes:
    """A tokenizer with a token for each byte."""

    tokens = (*(bytes([byte]) for byte in range(256)), b"<end>")
    eos_token_id, bos_token_id, special_token_ids = 256, None, (256,)

    def __call__(self, text):
        return list(text.encode() if isinstance(text, str) else text)


def accepter(grammar):
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes()))
    start = llguidance.LLMatcher(tokenizer, llguidance.grammar_from("gbnf", grammar), log_level=0)
    assert not start.is_error(), start.get_error()

    def accepts(text):
        matcher = start.deep_copy()
        return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()

    return accepts


def modules_of_sound_samples(dialect, count):
    """Checks each sample with the model, and gives the modules that they used."""
    programs = sampled(as_gbnf(dialect), count)
    assert [(p, found) for p in programs if (found := diagnose(Source(p), dialect))] == []
    assert len(set(programs)) > count / 3
    return {name for p in programs for name in re.findall(r"\b[^\W\d_a-z]\w+|[~&|<>]|==", p)}


PAPER = {"Find", "Refer", "Relocate", "Exclude", "Exist", "Count", "Describe", "~", "&", "|"}
ALL = PAPER | {"Scene", "Filter", "Same", "Most", "==", "<", ">"}


@pytest.mark.slow
@pytest.mark.parametrize(("model", "count"), [("digits", 1000), ("photo", 150)])
def test_every_sampled_program_checks(model, count):
    assert modules_of_sound_samples(Dialect(model), count) == ALL


def test_it_holds_for_every_kind_of_stored_model(stored_models):
    """VisDial's models take any words, with a warning for a new one."""
    for dialect in map(Dialect, stored_models):
        for program in sampled(as_gbnf(dialect), 20):
            assert all("does not know" in w.message for w in dialect.check(Source(program)))


def test_a_model_gets_only_the_modules_that_it_has(digits_with):
    dialect = Dialect(digits_with(library="paper", refer=False))
    assert modules_of_sound_samples(dialect, 100) == PAPER - {"Refer"}


def test_plugins_are_in_it_if_the_model_runs_them(plugin):
    load_plugin(plugin)
    own = {"Sunny", "AtLeast", "Équal", "Pick", "Greater"}
    assert modules_of_sound_samples(Dialect("digits"), 100) == ALL | own
    assert {"Learned", "Side"} < {signature.name for signature in registered()}


def test_the_largest_sentence_is_within_the_limits(plugin):
    load_plugin(plugin)
    dialect = Dialect("digits")
    rules = gbnf.GrammarParser().parse(as_gbnf(dialect))

    @cache
    def longest_of(name):
        return longest(rules[name].alternatives)

    def longest(node):
        match node:
            case gbnf.LiteralNode(value):
                return value.replace("\\n", "\n")
            case gbnf.RegexNode(pattern):
                return characters(pattern)[-1]
            case gbnf.RuleRefNode(name):
                return longest_of(name)
            case gbnf.AlternativeNode(options):
                return max(map(longest, options), key=len)
            case gbnf.SequenceNode(parts):
                return "".join(map(longest, parts))
            case gbnf.RepetitionNode(part, _, most):
                return longest(part) * most

    assert len([*parse(longest_of("root")).nodes()]) > limits.MAX_MODULES / 5
    assert diagnose(Source(longest_of("root")), dialect) == []


WRITTEN = {
    "digits": {
        "Count(Find[red] & ~Find[stroke])\nExist(Refer[them] & Find[4])\n": True,
        "Count(Find[red] | Find[blue] | Find[green] | Find[brown] | Find[1] | Find[2])": True,
        "Describe[color](Most[left](Most[top](Scene))) == Describe[color](Find[4])": True,
        "~(Count(Find[4]) < 2) & Exist((Find[1] | Find[2]) & Find[red])": True,
        f"Count({'Relocate[left](' * 12}Find[4]{')' * 13}": True,
        "Count(Refer[it])": False,
        "2 > 1\nCount(Refer[it])": False,
        "6": False,
        "Find[red]": False,
        "Count(Count(Find[red]))": False,
        "Exist(Find[4]) & Find[4]": False,
        "Exist(Relocate[behind](Find[4]))": False,
    },
    "photo": {
        "Describe[is it sunny or not](Scene)": True,
        "Exist(Relocate[behind](Find[orange notebook on an android]))": True,
        "Count(Find[t-shirt] | Find[tent] | Find[ox])": True,
        "Exist(Find[cat or dog])": False,
        "Exist(Find[not red])": False,
        "Exist(Find[cat and dog])": False,
        "Exist(Find[no dog])": False,
        "Exist(Find[twelve dogs])": False,
    },
}


@pytest.mark.parametrize("model", WRITTEN)
def test_a_decoder_takes_what_people_write_and_the_prompts_examples(nmn, model):
    accepts = accepter(nmn("modules", "--grammar", "--model", model).out)
    assert {program: accepts(program) for program in WRITTEN[model]} == WRITTEN[model]
    assert all(accepts(example.program) for example in examples(Dialect(model)))


def test_a_baseline_has_no_grammar(nmn, digits_with):
    ran = nmn("modules", "--grammar", "--model", digits_with(baseline="image"))
    assert (ran.status, "runs no modules" in ran.err) == (1, True)
