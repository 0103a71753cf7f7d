"""Lets through only the requests that the playground's own page makes.

Gradio also has routes that serve files, take uploads, proxy other hosts and describe its API, and
it fetches any URL that an input names as a file. None of that is reached.
"""

import json
import re
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from corefnmn.views.playground.pictures import MOST_BYTES

_READABLE = re.compile(
    r"/(|theme\.css|manifest\.json|favicon\.ico|download/[\w.]+|gradio_api/queue/data"
    r"|(assets|static)(/\w[\w.-]*)+)"
)
_EVENTS = "/gradio_api/queue/join"
_MOST_POSTED = {_EVENTS: 2_000_000, "/picture": MOST_BYTES}  # bytes, by path
_HEADERS = {
    # The browser then loads nothing from elsewhere. Gradio needs inline scripts, and eval.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """A middleware for the whole server."""
    response = await _refusal(request) or await answer(request)
    response.headers.update(_HEADERS)
    return response


async def _refusal(request: Request) -> Response | None:
    path, headers = request.scope["path"], request.headers
    if "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host"):
        return PlainTextResponse("another site cannot use the playground", 403)
    if request.method in ("GET", "HEAD") and _READABLE.fullmatch(path):
        # Gradio's other views, such as its API page, are queries.
        return RedirectResponse("./") if path == "/" and request.url.query else None
    if request.method != "POST" or path not in _MOST_POSTED:
        return PlainTextResponse("not found", 404)
    if not (length := headers.get("content-length", "")).isdecimal():
        return PlainTextResponse("the request does not give its length", 411)
    if "transfer-encoding" in headers or int(length) > _MOST_POSTED[path]:
        return PlainTextResponse(f"this is over the limit of {_MOST_POSTED[path]:,} bytes", 413)
    if path == _EVENTS and not _has_only_text(await request.body()):
        return PlainTextResponse("the playground's inputs are text", 400)
    return None


def _has_only_text(body: bytes) -> bool:
    try:
        event = json.loads(body)
    except (ValueError, RecursionError):
        return False
    inputs = event.get("data") if isinstance(event, dict) else None
    return isinstance(inputs, list) and all(isinstance(value, str) for value in inputs)
