"""`nmn serve`."""

import sys
from functools import partial
from importlib.util import find_spec
from typing import Annotated

import typer

from corefnmn.cli import options
from nmn_lang.errors import NmnError

_BUILT_IN = ["digits", "photo"]

Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="NAME|DIR",
        help="A model to offer; may repeat. Without it, digits and photo are offered.",
    ),
]
Examples = Annotated[
    list[str] | None,
    typer.Option("--image", metavar="PATH", help="An example, or a folder; may repeat, up to 24."),
]
Host = Annotated[
    str,
    typer.Option("--host", metavar="ADDRESS", help="Where to listen; 0.0.0.0 lets in anyone."),
]
Port = Annotated[
    int, typer.Option("--port", metavar="N", min=0, max=65535, help="0 takes any free port.")
]


def serve(
    models: Models = None,
    images: Examples = None,
    host: Host = "127.0.0.1",
    port: Port = 7860,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
    modules: options.Modules = None,
) -> None:
    """A playground in the browser: ask, edit programs, and click on maps."""
    if find_spec("gradio") is None:
        hint = "run: pip install 'corefnmn[serve]'"
        raise NmnError("the playground needs the package gradio", hint=hint)
    if not host.strip():  # which a socket would take for every address
        raise typer.BadParameter("--host takes an address, such as 127.0.0.1")
    replacements = options.pairs(modules)

    from corefnmn.api.model import load
    from corefnmn.core.devices import choose_device
    from corefnmn.core.plugins import chosen
    from corefnmn.io.image_formats import image_files
    from corefnmn.views.playground.catalog import Catalog
    from corefnmn.views.playground.tab import Tabs

    chosen(replacements)  # for its errors, since a model is loaded only when a page needs it
    load_model = partial(load, device=choose_device(device), modules=replacements)
    catalog = Catalog(models or _BUILT_IN, load_model, image_files(images or []))

    from corefnmn.views.playground import server

    with server.listen(host, port) as listener:
        built = server.build(Tabs(catalog), listener)
        if not server.is_local(listener):
            print("warning: there is no password, and other machines can connect", file=sys.stderr)
        print(f"The playground is at {server.address(listener)} (Ctrl-C stops it)", flush=True)
        built.run([listener])
