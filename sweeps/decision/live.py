"""`sweep report --serve`: the report as a live page on 127.0.0.1, from which trials are stopped and added."""

import dataclasses
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, NoReturn

import uvicorn
from fastapi import Body, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from threadpoolctl import threadpool_limits

from ..core.errors import InputError, Problem
from ..own.dashboards import report
from ..results import Results
from .add import add, read_assignments, what_happens_to
from .stop import ask_to_stop

_LOOPBACK = "127.0.0.1"
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?")
"""With any port, since an ssh tunnel may end at another."""
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Frame-Options": "DENY"}

Text = Annotated[str, Body(embed=True, max_length=1000)]


def serve_report(dir: Path, port: int | None, source: Any = None) -> NoReturn:
    """Prints the link, and serves until it is interrupted. `source` is as in `SweepDetails`."""
    token, page = secrets.token_urlsafe(24), report.LivePage(dir)
    try:
        listener = socket.create_server((_LOOPBACK, port or 0))
    except (OSError, OverflowError) as error:
        cause = f"port {port} cannot be used: {getattr(error, 'strerror', error)}"
        raise InputError(Problem(cause, "Choose another, or leave it out for a free one.")) from None
    with listener:
        port = listener.getsockname()[1]
        print(f"http://{_LOOPBACK}:{port}/?token={token}")
        print(f"From another machine, first: ssh -L {port}:{_LOOPBACK}:{port} {socket.gethostname()}")
        print("Ctrl-C ends the page, and not the sweep.", flush=True)
        config = uvicorn.Config(
            _app(dir, page, token, source), log_level="error", timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        # In a thread, since a notebook has an event loop of its own. BLAS's idle threads would spin.
        with ThreadPoolExecutor(1) as pool, threadpool_limits(1, "blas"):
            try:
                pool.submit(server.run, [listener]).result()
            finally:
                server.should_exit = True
    raise InputError(Problem("the live page's server has ended", "Its error is above."))


def _refusal(request: Request, token: str) -> str | None:
    """Another site's page may send requests here, or have its own name lead here."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if not _OWN_HOST.fullmatch(host):
        return "This page is served only as 127.0.0.1 or localhost."
    if origin not in (None, f"http://{host}"):
        return "Requests from other pages are refused."
    if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
        return "Open the link that `sweep report --serve` has printed, with its token."
    return None


def _app(dir: Path, page: report.LivePage, token: str, source: Any) -> FastAPI:
    app = FastAPI(openapi_url=None)

    def results() -> Results:
        loaded = Results.load(dir)
        return dataclasses.replace(loaded, details=dataclasses.replace(loaded.details, source=source))

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        refusal = _refusal(request, token)
        response = PlainTextResponse(refusal, 403) if refusal else await answer(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(InputError)
    def explain(request: Request, error: InputError) -> Response:
        return PlainTextResponse(str(error), 400)

    @app.get("/")
    def whole() -> Response:
        return HTMLResponse(page.whole())

    @app.get("/news")
    def news(since: int) -> Response:
        return JSONResponse(page.news(since))

    @app.post("/stop")
    def stop(trial: Text) -> Response:
        chosen = (loaded := results()).find(trial)
        if chosen.is_finished:
            return PlainTextResponse(f"Trial {chosen.id} is {chosen.outcome} already.")
        ask_to_stop(loaded, chosen)
        return PlainTextResponse(f"Trial {chosen.id} was asked to stop.")

    @app.post("/add")
    def copy(trial: Text, changes: Annotated[list[str], Body(max_length=100)]) -> Response:
        loaded = results()
        return PlainTextResponse(what_happens_to(add(loaded, read_assignments(changes), trial), loaded))

    return app
