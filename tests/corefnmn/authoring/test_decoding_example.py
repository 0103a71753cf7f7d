import pytest
import torch

from corefnmn.authoring.dialect import Dialect
from corefnmn.authoring.grammar import as_gbnf


@pytest.mark.slow
def test_the_grammar_steers_a_model_that_knows_nothing(tmp_path):
    """All its logits are 0, so it writes the first token that is allowed, in the order here."""
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    from examples.language_model import ProgramWriter

    first = ["<end>", "6", ")", "C", "Refer[it]", "Find[4]"]
    tokens = dict.fromkeys([*first, *sorted(pre_tokenizers.ByteLevel.alphabet())])
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")
    wrapped.save_pretrained(tmp_path)
    sizes = dict.fromkeys(["hidden_size", "intermediate_size"], 8)
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": len(tokens)}
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    torch.nn.init.zeros_(network.lm_head.weight)
    network.save_pretrained(tmp_path)

    writer = ProgramWriter(str(tmp_path), "", as_gbnf(Dialect("digits")))
    assert [writer.write("?"), writer.write("?")] == ["Count(Find[4])", "Count(Refer[it])"]
