"""A small language model writes a dialog's program under the grammar, and the program is run.

pip install 'corefnmn[decoding]'
python examples/language_model.py "Is there a 4?" "What is its color?"
"""

import argparse
import copy
import math
import subprocess
import sys
from pathlib import Path
from typing import Any, cast

import llguidance.hf
import llguidance.numpy
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import corefnmn

GRID = Path(__file__).parent / "images" / "grid1.png"
MAX_TOKENS = 80  # of one line
MAX_ROUNDS = 10


def exported(flag: str, model: str) -> str:
    """What `nmn modules --prompt` or `--grammar` prints."""
    command = [sys.executable, "-m", "corefnmn", "modules", flag, "--model", model]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


class ProgramWriter:
    """Writes one dialog, a line at a time. It takes the likeliest token that the grammar allows.

    The network sees the prompt and one question: Refer resolves a pronoun, and a small model would
    only copy its earlier lines. The matcher sees every line, and so knows when Refer is allowed.
    """

    def __init__(self, name: str, prompt: str, grammar: str) -> None:
        self._network: Any = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        self._tokenizer: Any = AutoTokenizer.from_pretrained(name)
        size = self._network.config.vocab_size
        self._tokens = llguidance.hf.from_tokenizer(cast(Any, self._tokenizer), n_vocab=size)
        self._matcher = llguidance.LLMatcher(self._tokens, llguidance.grammar_from("gbnf", grammar))
        self._bitmask = llguidance.numpy.allocate_token_bitmask(1, size)
        self._after_prompt = DynamicCache()
        self._logits(self._tokenizer.encode(f"{prompt}\n"), self._after_prompt)

    def write(self, question: str) -> str:
        """The next line of the program."""
        cache, end = copy.deepcopy(self._after_prompt), self._tokens.eos_token
        new = self._tokenizer.encode(f"Q: {question}\n", add_special_tokens=False)
        line: list[int] = []
        while not (text := self._tokens.decode_str(line)).endswith("\n"):
            if len(line) > MAX_TOKENS:
                raise corefnmn.NmnError(f"the program for '{question}' is too long: {text}")
            logits = self._logits(new, cache).numpy()
            llguidance.numpy.fill_next_token_bitmask(self._matcher, self._bitmask)
            llguidance.numpy.apply_token_bitmask_inplace(logits, self._bitmask)
            if not line:  # the program could end here, but this question needs its line
                logits[end] = -math.inf
            token = int(logits.argmax())
            new = self._tokens.tokenize_str("\n") if token == end else [token]
            self._matcher.consume_tokens(new)
            line += new
        return text.strip()

    @torch.no_grad()
    def _logits(self, tokens: list[int], cache: DynamicCache) -> torch.Tensor:
        output = self._network(torch.tensor([tokens]), cache=cache, logits_to_keep=1)
        return cast(torch.Tensor, output.logits[0, -1])


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("questions", nargs="+", help="one dialog")
    parser.add_argument("--image", default=GRID)
    parser.add_argument("--model", default="digits", help="the model that runs the program")
    parser.add_argument("--writer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    given = parser.parse_args()
    if len(given.questions) > MAX_ROUNDS:
        parser.error(f"the grammar has at most {MAX_ROUNDS} rounds")

    dialog = corefnmn.load(given.model).dialog(given.image)
    prompt, grammar = exported("--prompt", given.model), exported("--grammar", given.model)
    writer = ProgramWriter(given.writer, prompt, grammar)
    for question in given.questions:
        program = writer.write(question)
        result = dialog.run(program)
        print(f"{question}\n  {program}\n  answer: {result.answer}")
        for warning in result.warnings:
            print(f"  warning: {warning}")


if __name__ == "__main__":
    try:
        main()
    except corefnmn.NmnError as error:
        sys.exit(str(error))
