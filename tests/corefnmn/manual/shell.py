"""Runs a command of the manual without paying again for Python's start and torch's import."""

import gc
import os
import runpy
import shlex
import subprocess
import sys
import traceback
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch

from corefnmn.cli.app import main
from tests.manual import ROOT, script_of

# For the nmn commands that start with these words.
SMALLER = {
    "data mnist-dialog": "--mnist mnist --sizes 9 2 2",
    "features": "--size 64",
    "serve": "--port 0",
    "train": "--max-steps 1",
}


def with_options(command, options):
    """An option that the command has already gets the new value, and is not repeated."""
    command, added = list(command), shlex.split(options)
    for option in (word for word in added if word.startswith("--") and word in command):
        place = command.index(option)
        del command[place : place + 2]
    return command + added


def run(command):
    """In this process. Returns the exit status, and lets any other exception escape."""
    try:
        match command:
            case "echo", text, ">", name:
                Path(name).write_text(f"{text}\n")
            case "nmn", *arguments:
                smaller = (v for k, v in SMALLER.items() if " ".join(arguments).startswith(k))
                main(with_options(arguments, next(smaller, "")))
            case "torchrun", "--nproc-per-node", _, "-m", "corefnmn", *arguments:
                return run(["nmn", *arguments])  # test_distributed.py runs torchrun itself
            case "python", "-c", code, *arguments:
                sys.argv = ["-c", *arguments]
                exec(code, {})
            case ("python", "-m", _, *arguments) | ("python", _, *arguments):
                sys.argv = [str(ROOT / script_of(command)), *arguments]
                runpy.run_path(sys.argv[0], run_name="__main__")
            case _:
                raise AssertionError(f"no test knows how to run {shlex.join(command)}")
    except SystemExit as stop:
        return stop.code or 0
    return 0


def succeed(capfd, command, options=""):
    """Run it with further options, and return what it printed."""
    capfd.readouterr()
    status = run(with_options(command, options))
    out, err = capfd.readouterr()
    assert (status, "error" in err) == (0, False), (shlex.join(command), out, err)
    return SimpleNamespace(out=out, err=err)


class ForkedPython(subprocess.Popen):
    """For scripts that start Python: the child is a fork of this process, and has its imports."""

    def __init__(self, args, **options):
        if args[0] == sys.executable:
            options["preexec_fn"] = partial(_in_place_of_exec, ["python", *map(str, args[1:])])
        super().__init__(args, **options)


def _in_place_of_exec(command):
    status = 1
    try:
        gc.freeze()  # the parent's objects must not close descriptors that are about to be reused
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # as exec does, which Popen waits for
        sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w")
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        status = run(command)
        if isinstance(status, str):
            print(status, file=sys.stderr)
    except Exception:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(status != 0))
