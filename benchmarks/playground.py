"""The server's own time for a round on `digits`: from the request to the last byte of its HTML.

python benchmarks/playground.py [--repeats 10]

It starts `nmn serve`, and sends what a page sends. So all but the browser's drawing is counted.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections import defaultdict
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener

QUESTIONS = (
    "How many red digits are there?",
    "Is there a 4 among them?",
    "What color is the digit to the left of it?",
    "Are there other violet digits?",
    "How many of them are in a silver background?",
    "What is its style?",
    "How many blue digits are there?",
    "Is there a 7 among them?",
    "What is its background?",
    "What is the number below it?",
)
_ACTION_EVENT = 2  # its place among the events of corefnmn/views/playground/layout.py
_open = build_opener(ProxyHandler({})).open


def address_of(process: "subprocess.Popen[str]") -> str:
    """The address that a starting `nmn serve` prints."""
    assert process.stdout is not None
    if not (found := re.search(r"http://\S+", process.stdout.readline())):
        sys.exit("nmn serve did not start")
    return found[0]


def timed(url: str, tab: str, action: list[object], answers: int) -> float:
    """The seconds for one action, which must leave the page with this many answers."""
    event = {"data": [], "fn_index": _ACTION_EVENT, "session_hash": tab}
    body = json.dumps(event | {"event_data": {"action": action}}).encode()
    start = time.perf_counter()
    _open(Request(f"{url}gradio_api/queue/join", body, {"Content-Type": "application/json"})).read()
    with _open(f"{url}gradio_api/queue/data?session_hash={tab}") as stream:
        reply = stream.read()
    seconds = time.perf_counter() - start
    if reply.count(rb"class=\"answer\"") != answers or rb"class=\"problem\"" in reply:
        sys.exit(f"{action} was not answered")
    return seconds


def measure(url: str, repeats: int) -> dict[str, list[float]]:
    seconds, rounds = defaultdict[str, list[float]](list), len(QUESTIONS)
    changes: dict[str, list[object]] = {  # each makes all the rounds run again
        "a click in round 1 of 10": ["toggle", 0, 0],
        "an edit of round 1 of 10": ["edit", 0, "Count(Find[red] | Find[0])"],
        "an undo of that": ["undo"],
    }
    for tab in (f"benchmark{index}" for index in range(repeats)):
        timed(url, tab, ["open"], answers=0)
        for number, question in enumerate(QUESTIONS, 1):
            seconds["a round"].append(timed(url, tab, ["enter", question], answers=number))
        for name, action in changes.items():
            seconds[name].append(timed(url, tab, action, answers=rounds))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=10)
    repeats = parser.parse_args().repeats
    command = [sys.executable, "-m", "corefnmn", "serve", "--model", "digits", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            seconds = measure(address_of(process), repeats)
        finally:
            process.terminate()
    for name, times in seconds.items():
        print(f"{name:<28}{median(times):6.3f} s   ({min(times):.3f} to {max(times):.3f})")


if __name__ == "__main__":
    main()
