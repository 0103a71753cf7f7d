"""The time of a ten-round dialog about a photograph, beside two peers, and our peak memory.

    python -m benchmarks.photo_speed [--cpu-time] [--json] [--visdial DIALOGS.json IMAGES]

Each side gets the photograph's file, and then one question at a time. Its networks are loaded, and
a first dialog warms it up. The sides then take turns on dialogs that they have not met.

All sides multiply in bfloat16, and ours keeps its residual sums in float32. About 2 GB of our
memory is the weights' files, which are mapped, and which the system can drop.
"""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import torch
from PIL import Image

import corefnmn
from benchmarks import hardware
from corefnmn.backbones import hub
from corefnmn.core.devices import choose_device
from corefnmn.families.photo.network import PhotoNetwork

SMOL_VLM = "HuggingFaceTB/SmolVLM-500M-Instruct"
COFFEE = Path(__file__).parent.parent / "examples" / "photo" / "coffee.jpg"
ABOUT_COFFEE = (
    "is this indoors? is there a plate? what shape is it? is there a fork? how many spoons are "
    "there? is the table old? what is on the plate? are there any flowers? is it dark? what "
    "color is the background?",
    "is there a cup? what color is it? what is in it? is it full? is there a spoon to the right "
    "of the cup? what is it made of? how many cups are there? are there any people? what is the "
    "table made of? is the photo in color?",
    "what drink is this? is there foam on it? is there a saucer? what color is it? do you see "
    "any food? is there a napkin? does the cup have a handle? is it daytime? how many saucers "
    "are there? is this in a cafe?",
    "what is on the table? is it hot? is there any sugar? can you see a spoon? where is it? is "
    "it clean? what color is the table? are there any chairs? is the cup big or small? is there "
    "any writing on it?",
)
_LONGEST_ANSWER = 8  # tokens, as ours


class Talk(NamedTuple):
    photo: Path
    questions: Sequence[str]


Side = Callable[[Talk], list[str | None]]


def in_turn(model: corefnmn.Model, talk: Talk) -> list[str | None]:
    dialog = model.dialog(talk.photo)
    return [dialog.ask(question).answer for question in talk.questions]


def _load(name: str, kind: str, device: torch.device) -> tuple[Any, Any]:
    """A network in bfloat16, and its processor."""
    transformers = hub.import_optional("transformers", "photo")
    transformers.logging.disable_progress_bar()
    net = getattr(transformers, kind).from_pretrained(name, dtype=torch.bfloat16)
    return net.to(device), transformers.AutoProcessor.from_pretrained(name)


class Generate:
    """transformers' greedy `generate`. It encodes the image for each question, and has no history.

    The image is read and scaled just once.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        self._net, self._processor = _load(name, "BlipForQuestionAnswering", device)

    @torch.inference_mode()
    def __call__(self, talk: Talk) -> list[str | None]:
        net, processor, answers = self._net, self._processor, []
        image = processor(images=Image.open(talk.photo), return_tensors="pt")
        image = image.to(net.device, net.dtype)
        for question in talk.questions:
            asked = processor(text=question, return_tensors="pt").to(net.device)
            said = net.generate(**asked, **image, max_new_tokens=_LONGEST_ANSWER)
            answers.append(processor.decode(said[0], skip_special_tokens=True))
        return answers


class SmolVlm:
    """SmolVLM at its fastest, with the dialog's keys and values kept from round to round.

    It sees one tile, not the 13 or more that are its default. It is asked for a word or two, and
    is stopped at the first full stop. A bare greedy loop takes the place of `generate`.
    """

    def __init__(self, device: torch.device) -> None:
        self._net, self._processor = _load(SMOL_VLM, "AutoModelForImageTextToText", device)
        self._ends = self._processor.tokenizer.convert_tokens_to_ids([".", "<end_of_utterance>"])

    @torch.inference_mode()
    def __call__(self, talk: Talk) -> list[str | None]:
        net, processor, cache, answers = self._net, self._processor, None, list[str | None]()
        for question in talk.questions:
            turn = f"{question} Answer briefly.<end_of_utterance>\nAssistant:"
            if cache is None:
                inputs = processor(
                    text=f"<|im_start|>User:<image>{turn}",
                    images=[Image.open(talk.photo).convert("RGB")],
                    do_image_splitting=False,
                    size={"longest_edge": 512},
                    return_tensors="pt",
                )
            else:
                inputs = processor(text=f".<end_of_utterance>\nUser: {turn}", return_tensors="pt")
            inputs, said = inputs.to(net.device, net.dtype), list[int]()
            del inputs["attention_mask"]
            while len(said) < _LONGEST_ANSWER:
                output = net(**inputs, cache=cache, use_cache=True, logits_to_keep=1)
                assert cache is None or output.past_key_values is cache, "the cache was ignored"
                cache, token = output.past_key_values, output.logits.argmax(2)
                if int(token) in self._ends:
                    break
                inputs, said = {"input_ids": token}, [*said, int(token)]
            answers.append(processor.decode(said).strip())
        return answers


def talks_of(visdial: Sequence[Path] | None, count: int) -> list[Talk]:
    """The first of them warms up."""
    if visdial is None:
        questions = ([f"{q.strip()}?" for q in text.split("?")[:-1]] for text in ABOUT_COFFEE)
        return [Talk(COFFEE, asked) for asked in questions][: 1 + count]
    data = json.loads(visdial[0].read_text())["data"]
    return [
        Talk(
            next(visdial[1].glob(f"*{dialog['image_id']}.jpg")),
            [data["questions"][round_["question"]] + "?" for round_ in dialog["dialog"]],
        )
        for dialog in data["dialogs"][: 1 + count]
    ]


def peak_gigabytes() -> float:
    """Of this process so far, with the pages of the files that it has mapped."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def measure(
    sides: dict[str, Side], talks: Sequence[Talk], clock: Callable[[], float]
) -> dict[str, float]:
    """Each side's mean seconds for a dialog. Its answers are printed, to be checked by eye."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for talk in talks:
        for name, side in sides.items():
            start = clock()
            answers = side(talk)
            seconds[name].append(clock() - start)
            print(f"{name:<10}{seconds[name][-1]:6.2f} s  {answers}", file=sys.stderr, flush=True)
    return {name: mean(own) for name, own in seconds.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--json", action="store_true", help="print one line of JSON")
    add("--device", default="auto", help="cpu, cuda, cuda:N, or auto (the default)")
    add("--cpu-time", action="store_true", help="for a busy machine: the process's time")
    add("--dialogs", type=hardware.positive, default=3, help="that are timed (3)")
    add("--visdial", type=Path, nargs=2, metavar=("FILE", "IMAGES"), help="take its dialogs")
    options = parser.parse_args(arguments)
    device = choose_device(options.device)
    clock = time.process_time if options.cpu_time else time.perf_counter
    warm_up, *talks = talks_of(options.visdial, options.dialogs)

    model = corefnmn.load("photo", device)
    network = model.network
    assert isinstance(network, PhotoNetwork)
    in_turn(model, warm_up)
    memory = peak_gigabytes()  # before any peer is loaded
    peers: dict[str, Side] = {
        "smolvlm": SmolVlm(device),
        "generate": Generate(network.encoder.settings.vqa, device),
    }
    for peer in peers.values():
        peer(warm_up)
    seconds = measure({"ours": partial(in_turn, model)} | peers, talks, clock)

    figures: dict[str, Any] = {f"{name}_seconds": round(own, 2) for name, own in seconds.items()}
    figures |= {f"vs_{name}": round(seconds[name] / seconds["ours"], 2) for name in peers}
    figures |= {
        "peak_gigabytes": round(memory, 2),
        "our_precision": "bfloat16" if network.encoder.vqa.is_bf16 else "float32",
        "peers_precision": "bfloat16",
        "hardware": hardware.describe(device),
    }
    hardware.show(figures, options.json)


if __name__ == "__main__":
    try:
        main()
    except corefnmn.NmnError as error:
        sys.exit(str(error))
