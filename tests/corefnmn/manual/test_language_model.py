"""examples/language_model.py, with a stand-in for its language model."""

import re

import pytest
import torch

from tests.manual import each_line


def write_model_that_knows_nothing(folder):
    """All its logits are 0, so it writes the first token that is allowed, in the order here."""
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    first = ["<end>", "6", ")", "C", "Refer[it]", "Find[4]"]
    tokens = dict.fromkeys([*first, *sorted(pre_tokenizers.ByteLevel.alphabet())])
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")
    wrapped.save_pretrained(folder)
    sizes = dict.fromkeys(["hidden_size", "intermediate_size"], 8)
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": len(tokens)}
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    torch.nn.init.zeros_(network.lm_head.weight)
    network.save_pretrained(folder)


@pytest.mark.slow
@each_line("examples/language_model.py")
def test_the_grammar_steers_a_model_that_knows_nothing(sh, line):
    write_model_that_knows_nothing("writer")
    rounds = re.findall(r"  (.*)\n  answer: (.*)", sh(line, "--writer writer").out)
    assert rounds == [("Count(Find[4])", "one"), ("Count(Refer[it])", "one")]
