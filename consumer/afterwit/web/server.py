"""Serves lessons to agents, the API to programs, and the web page to people."""

import asyncio
import functools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json

from afterwit.errors import Stop, Unreadable
from afterwit.learning.metrics import ServeMetrics
from afterwit.settings.lessons import ServeSettings
from afterwit.store.database import Store
from afterwit.web.access import Access, Denied, Right
from afterwit.web.issues_api import IssuesApi
from afterwit.web.lessons_api import LessonsApi
from afterwit.web.pages.site import Site
from afterwit.web.problems import EXPECTED, status_and_message
from afterwit.web.turns_api import TurnsApi

_MAX_BODY = 32 * 1024
_HEADERS = {
    # The base styles draw their icons from data: addresses.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_warn_once = functools.cache(logging.getLogger(__name__).warning)


@asynccontextmanager
async def serving(store: Store, settings: ServeSettings, otlp_url: str | None = None) -> AsyncIterator[str]:
    """Serves in the running event loop, and yields the page's address. Port 0 takes a free port.

    `otlp_url` is where this process takes traces, if it does, for the empty page to name.
    """
    # Recall has threads of its own, so that no number of slow pages or waiting writers holds it up.
    with ThreadPoolExecutor(4, "recall") as recalling:
        app = _Service(store, settings, otlp_url).app(recalling)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, settings.host, settings.port).start()
            except OSError as error:
                place = f"{settings.host}:{settings.port}"
                raise Stop(f"cannot serve on {place}: {error.strerror}; --port sets another") from None
            host, port = runner.addresses[0][:2]
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            await runner.cleanup()


class _Service:
    def __init__(self, store: Store, settings: ServeSettings, otlp_url: str | None) -> None:
        self._store = store
        self._settings = settings
        self._access = Access(settings)
        self._metrics = ServeMetrics(store)
        self._site = Site(store, settings, self._metrics, otlp_url)

    def app(self, recalling: Executor) -> web.Application:
        app = web.Application(middlewares=[self._answer_errors], client_max_size=_MAX_BODY)
        app.on_response_prepare.append(_add_headers)
        issues = IssuesApi(self._store, self._settings.trace_url)
        turns = TurnsApi(self._store)
        lessons = LessonsApi(self._store, self._settings, self._metrics, recalling)
        app.add_routes(
            [
                web.get("/healthz", self._api(None, lessons.health)),
                web.get("/metrics", self._scrape),
                web.get("/v1/agents/{agent:.+}/lessons", self._api("read", lessons.recall)),
                web.get("/v1/agents/{agent:.+}/MEMORY.md", self._api("read", lessons.export)),
                web.get("/v1/lessons", self._api("review", lessons.overview)),
                web.get("/v1/lessons/{id}", self._api("review", lessons.detail)),
                web.post(
                    "/v1/lessons/{id}/{action:approve|reject|retire|restore|undo}",
                    self._api("review", lessons.decide),
                ),
                web.get("/v1/issues", self._api("review", issues.page)),
                web.get("/v1/issues/{id}", self._api("review", issues.detail)),
                web.get("/v1/issues/{id}/brief", self._api("review", issues.brief)),
                web.get("/v1/report", self._api("review", issues.report)),
                web.post(
                    "/v1/issues/{id}/{action:resolve|ignore|reopen|merge|undo}",
                    self._api("review", issues.decide),
                ),
                web.get("/v1/turns", self._api("review", turns.page)),
                web.get("/v1/turns/{id:.+}", self._api("review", turns.detail)),
                web.post("/v1/feedback", self._api("read", issues.take_feedback)),
                web.post("/v1/{signal:traces|logs|metrics}", _advise_an_exporter),
                *self._site.routes(),
            ]
        )
        return app

    def _api(self, right: Right | None, answer: Callable[[web.Request], Awaitable[object]]) -> Handler:
        """Sends the answer as JSON, unless it is a response already."""

        async def handler(request: web.Request) -> web.Response:
            if right:
                self._access.check_api(request, right)
            value = await answer(request)
            return value if isinstance(value, web.Response) else _json(value)

        return handler

    @web.middleware
    async def _answer_errors(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPNotFound:
            if "text/html" not in request.headers.get("Accept", ""):
                raise
            return await self._site.not_found(request)
        except EXPECTED as error:
            status, message = status_and_message(error)
            body = {"error": message}
            if isinstance(error, Denied):
                self._metrics.refused.labels(error.cause).inc()
            elif isinstance(error, Unreadable):
                self._metrics.unreadable_feedback.labels(error.cause).inc()
                body["cause"] = error.cause
            response = _json(body, status)
            if status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
            return response

    async def _scrape(self, _: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, self._metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _advise_an_exporter(_: web.Request) -> web.Response:
    advice = "this port serves the page: point OTLP exporters at the port of --listen, usually 4318"
    _warn_once(advice)
    return _json({"error": advice}, 404)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(value), status=status, content_type="application/json")
