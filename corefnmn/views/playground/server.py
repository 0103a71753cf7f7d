"""The web server: Gradio's page, a route for uploads and one for downloads, behind the guard."""

import asyncio
import ipaddress
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import FrameType

import gradio as gr
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import PlainTextResponse
from starlette.requests import ClientDisconnect

from corefnmn.views.playground import layout, pictures
from corefnmn.views.playground.downloads import DOWNLOADS
from corefnmn.views.playground.guard import guard
from corefnmn.views.playground.tab import Tabs
from nmn_lang.errors import NmnError

_SWEEP_SECONDS = 60  # between two looks for idle tabs


def listen(host: str, port: int) -> socket.socket:
    """The server's socket. Port 0 is any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError is for a name that no host can have
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0].lower()
        hint = "give another --port or --host; --port 0 takes any free one"
        raise NmnError(f"cannot listen on {host}, port {port}: {reason}", hint=hint) from None


def address(listener: socket.socket) -> str:
    return f"http://{_host(listener)}:{listener.getsockname()[1]}/"


def is_local(listener: socket.socket) -> bool:
    """Whether only this machine can reach it."""
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def build(tabs: Tabs, listener: socket.socket) -> uvicorn.Server:
    """A server that `run([listener])` starts."""
    app = _app(tabs)
    if is_local(listener):  # or another site could point a name of its own at this machine
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[_host(listener), "localhost"])
    return _Server(uvicorn.Config(app, log_level="warning", ws="none"))


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ctrl-C does not wait for an action, since no thread can be stopped in a download."""
        if self.server_state.tasks:
            pictures.delete_uploads()
            os._exit(128 + sig)
        super().handle_exit(sig, frame)


def _host(listener: socket.socket) -> str:
    host = str(listener.getsockname()[0])
    return f"[{host}]" if listener.family == socket.AF_INET6 else host


def _app(tabs: Tabs) -> FastAPI:
    blocks = layout.build(tabs)

    async def sweep() -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for key in tabs.drop_idle():  # Gradio has a copy of what each page shows
                blocks.state_holder.session_data.pop(key, None)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(sweep())
        yield
        sweeping.cancel()

    app = FastAPI(openapi_url=None, lifespan=lifespan)
    app.middleware("http")(guard)

    @app.post("/picture")
    async def receive_picture(request: Request, tab: str, name: str) -> Response:
        """Only keeps the file. The page then asks for it to be opened, in its turn."""
        try:
            upload = pictures.new_upload(name)
            with upload.path.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
        except (ClientDisconnect, OSError):
            return PlainTextResponse("the picture could not be stored", 507)
        tabs.use(tab).upload = upload
        return Response(status_code=204)

    @app.get("/download/{name}")
    def download(name: str, tab: str) -> Response:
        found = tabs.find(tab)
        if name not in DOWNLOADS or found is None or found.setup.dialog is None:
            return PlainTextResponse("not found", 404)
        text = DOWNLOADS[name](found.setup.dialog.transcript)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(text, headers=headers, media_type="application/octet-stream")

    gr.mount_gradio_app(
        app,
        blocks,
        "/",
        show_error=False,
        run_history=False,
        ssr_mode=False,
        enable_monitoring=False,
        pwa=False,
        mcp_server=False,
        **layout.appearance(),
    )
    return app
