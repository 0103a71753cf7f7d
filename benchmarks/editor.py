"""How long the language server takes to check a long file, from a keystroke to its diagnostics.

python benchmarks/editor.py [--lines 1000] [--model digits] [--repeats 11]
"""

import argparse
import asyncio
import gc
import sys
import time
from statistics import median
from typing import Any

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.workspace import PositionCodec

from corefnmn.authoring.dialect import Dialect
from corefnmn.authoring.lsp.document import Document
from corefnmn.authoring.lsp.server import diagnostics
from corefnmn.text.digits import WORDS

URI = "file:///dialog.nmn"
_PATIENCE = 60  # seconds
_LINES = (
    "let things{n} = Find[{a}] & ~Find[{b}]  # line {n}",
    "Count(things{before} | Relocate[left](Find[{b}]))",
    "Exist(Refer[them] & Find[{a}]) & Count(Find[{b}]) > 2",
    "Refer[it] Relocate[above] Find[{a}] And Describe[color]",
)


class Editor:
    """Starts `nmn lsp` and speaks to it through pygls's client, as an editor with one file."""

    def __init__(self, *options: str, encoding: str = "utf-16") -> None:
        self.client = client = LanguageClient("editor", "1")
        self._runner, self._version = asyncio.Runner(), 0
        self.published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
        client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.put_nowait(params)
        )
        self.wait(client.start_io(sys.executable, "-m", "corefnmn", "lsp", *options))
        general = types.GeneralClientCapabilities(position_encodings=[encoding])
        start = types.InitializeParams(types.ClientCapabilities(general=general))
        self.capabilities = self.wait(client.initialize_async(start)).capabilities
        client.initialized(types.InitializedParams())

    def wait(self, awaitable: Any) -> Any:
        return self._runner.run(asyncio.wait_for(awaitable, _PATIENCE))

    def write(self, text: str) -> list[types.Diagnostic]:
        """Give the file this text, and wait for its diagnostics."""
        self._version += 1
        if self._version == 1:
            opened = types.TextDocumentItem(URI, "nmn", self._version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(opened))
        else:
            file = types.VersionedTextDocumentIdentifier(self._version, URI)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(file, [change]))
        while (published := self.wait(self.published.get())).version != self._version:
            continue
        return list(published.diagnostics)

    def close(self) -> None:
        self.wait(self.client.shutdown_async(None))
        self.client.exit(None)
        self.wait(self.client.stop())  # type: ignore[no-untyped-call]
        self._runner.close()


def program(lines: int) -> str:
    """A dialog of about five modules a line, with lets, comments and both syntaxes."""
    return "".join(
        _LINES[n % 4].format(n=n, before=n - 1, a=WORDS[n % 21], b=WORDS[n % 19]) + "\n"
        for n in range(lines)
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--lines", type=int, default=1000)
    parser.add_argument("--model", default="digits")
    parser.add_argument("--repeats", type=int, default=11)
    given = parser.parse_args(arguments)
    gc.set_threshold(200_000)  # as in nmn
    text, dialect = program(given.lines), Dialect(given.model)
    texts = {
        "no error": text,
        "a half-typed line": text + "Count(Find[re",
        "a typo in every tenth line": "".join(
            line if n % 10 else line.replace("Find", "Fnd", 1)
            for n, line in enumerate(text.splitlines(keepends=True))
        ),
    }
    editor = Editor("--model", given.model)
    print(f"{'':<28}{'diagnostics':>12}{'CPU, s':>10}{'round trip, s':>15}")
    for name, text in texts.items():
        cpu, round_trips = [], []
        for repeat in range(given.repeats):
            changed = f"# {repeat}\n{text}"
            start = time.process_time()
            diagnostics(Document(changed, PositionCodec()), dialect)
            cpu.append(time.process_time() - start)
            start = time.perf_counter()
            found = editor.write(changed)
            round_trips.append(time.perf_counter() - start)
        print(f"{name:<28}{len(found):>12}{median(cpu):>10.3f}{median(round_trips):>15.3f}")
    editor.close()


if __name__ == "__main__":
    main()
