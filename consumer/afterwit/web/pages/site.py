"""The page's routes. Each renders a template, or saves a form and redirects.

Every address is relative, so the page works under any prefix that a proxy gives it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from afterwit.learning.history import Decider, NotFound, Refused, Stale
from afterwit.learning.metrics import ServeMetrics
from afterwit.learning.turns.catalog import turns_learned
from afterwit.settings.lessons import ServeSettings
from afterwit.store.database import Store
from afterwit.web.access import SESSION_SECONDS, Access, Denied
from afterwit.web.pages import issues, lessons, turns
from afterwit.web.pages.assets import TEMPLATES, static_file
from afterwit.web.pages.visit import Redirect, Rendering, Visit
from afterwit.web.problems import EXPECTED, status_and_message

Form = dict[str, str]
Answer = Callable[[web.Request, Form], Awaitable[web.Response]]
Show = Callable[[Visit], Rendering | Redirect]
Save = Callable[[Visit], Redirect]

_SESSION, _REVIEWER = "afterwit_session", "afterwit_reviewer"
# With no path, a browser keeps a cookie to the folder that set it, which is a proxy's prefix.
_COOKIE_PATHS = {_SESSION: "", _REVIEWER: "/"}
# More would only take the interpreter from agents' recalls.
_RENDERED_AT_ONCE = 2


class Site:
    """`otlp_url` is where this process takes traces, if it does."""

    def __init__(
        self, store: Store, settings: ServeSettings, metrics: ServeMetrics, otlp_url: str | None
    ) -> None:
        self._store = store
        self._settings = settings
        self._metrics = metrics
        self._access = Access(settings)
        self._rendering = asyncio.Semaphore(_RENDERED_AT_ONCE)
        self._context = {
            "needs_token": self._access.needs_token,
            "otlp_url": otlp_url,
            "store_name": store.name,
        }

    def routes(self) -> list[web.RouteDef]:
        sections: dict[str, tuple[Show, Save | None]] = {
            "/": (issues.show_list, None),
            "/sign-in": (lambda _: Redirect(""), None),
            "/issues": (issues.show_list, None),
            "/issues/{id}": (issues.show_one, issues.decide),
            "/turns": (turns.show_list, None),
            "/turns/{id:[^/]+}": (turns.show_one, turns.mark),
            "/next-turn": (turns.show_next, None),
            "/lessons": (lessons.show_list, None),
            "/lessons/{id}": (lessons.show_one, lessons.decide),
            "/prompts": (lessons.show_prompt, lessons.add),
        }
        routes = [web.get("/static/{name}", static_file), web.get("/turn-count", self._turn_count)]
        for path, (show, save) in sections.items():
            handler = self._explaining(partial(self._answer, show, save))
            routes += [web.get(path, handler), *([web.post(path, handler)] if save else [])]
        routes.append(web.post("/sign-in", self._explaining(self._sign_in)))
        return [*routes, web.post("/sign-out", self._explaining(self._sign_out))]

    async def not_found(self, request: web.Request) -> web.StreamResponse:
        return await self._explaining(_no_such_page)(request)

    def _explaining(self, answer: Answer) -> Handler:
        """Guards a route, and turns its failure into a page."""

        async def guarded(request: web.Request) -> web.StreamResponse:
            form: Form = {}
            try:
                self._access.check_page(request)
                form = await _form_of(request)
                return await answer(request, form)
            except EXPECTED as error:
                if isinstance(error, Denied):
                    self._metrics.refused.labels(error.cause).inc()
                status, problem = status_and_message(error)
                context = {"problem": problem, "status": status, "form": form}
                return self._render(request, Rendering("problem.html", context), status)

        return guarded

    async def _answer(self, show: Show, save: Save | None, request: web.Request, form: Form) -> web.Response:
        if not self._is_signed_in(request):
            return self._ask_for_token(request, request.raw_path[1:], None)
        visit = Visit(self._store, self._settings, request.match_info.get("id", ""), request.query, form)
        status, refusal = 200, {}
        if save and request.method == "POST":
            try:
                reviewer = Decider.named(form.get("by", ""), self._store.now()).who
                saved = await asyncio.to_thread(save, replace(visit, form=form | {"by": reviewer}))
            except EXPECTED as error:
                # The same page again, as it is now, with the error and with what was typed.
                status, problem = status_and_message(error)
                refusal = {"problem": problem, "is_stale": isinstance(error, Stale), "form": form}
            else:
                response = _redirect(request, saved)
                _remember(request, response, _REVIEWER, quote(reviewer, safe="", errors="replace"))
                return response

        def respond() -> web.Response:
            learned = turns_learned(self._store)
            if isinstance(shown := show(visit), Redirect):
                return _redirect(request, shown)
            context = shown.context | refusal | {"turns_learned": learned}
            return self._render(request, Rendering(shown.template, context), status)

        async with self._rendering:
            return await asyncio.to_thread(respond)

    async def _sign_in(self, request: web.Request, form: Form) -> web.Response:
        try:
            session = self._access.open_session(form.get("token", "").strip())
        except Denied as error:
            self._metrics.refused.labels(error.cause).inc()
            return self._ask_for_token(request, form.get("then", ""), str(error))
        response = _redirect(request, Redirect(form.get("then", "")))
        _remember(request, response, _SESSION, session)
        return response

    async def _sign_out(self, request: web.Request, _: Form) -> web.Response:
        response = _redirect(request, Redirect(""))
        for name, path in _COOKIE_PATHS.items():
            response.del_cookie(name, path=path)
        return response

    async def _turn_count(self, request: web.Request) -> web.Response:
        self._access.check_page(request)
        if not self._is_signed_in(request):
            raise web.HTTPForbidden
        return web.json_response(await asyncio.to_thread(turns_learned, self._store))

    def _is_signed_in(self, request: web.Request) -> bool:
        return self._access.is_signed_in(request.cookies.get(_SESSION, ""))

    def _ask_for_token(self, request: web.Request, then: str, problem: str | None) -> web.Response:
        if not problem and request.method == "POST":
            problem = "you are signed out, so that was not saved"
        context = {"then": then, "problem": problem}
        return self._render(request, Rendering("sign_in.html", context), 403 if problem else 200)

    def _render(self, request: web.Request, rendering: Rendering, status: int) -> web.Response:
        context: dict[str, Any] = {
            "root": _root_of(request),
            "query": request.query,
            "is_signed_in": self._is_signed_in(request),
            "reviewer": unquote(request.cookies.get(_REVIEWER, "")),
            "form": {},
            "problem": None,
            "is_stale": False,
        }
        html = TEMPLATES.get_template(rendering.template).render(self._context | context | rendering.context)
        return web.Response(
            body=html.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
        )


async def _no_such_page(request: web.Request, form: Form) -> web.Response:
    raise NotFound("no page has this address")


async def _form_of(request: web.Request) -> Form:
    try:
        posted = await request.post()
    except web.HTTPRequestEntityTooLarge:
        raise Refused(f"the form is larger than {request.client_max_size // 1024} KiB") from None
    except (ValueError, LookupError):
        raise Refused("the form cannot be read") from None
    return {name: value for name, value in posted.items() if isinstance(value, str)}


def _root_of(request: web.Request) -> str:
    return "../" * (request.rel_url.raw_path.count("/") - 1) or "./"


def _redirect(request: web.Request, target: Redirect) -> web.Response:
    """After the root, no address can name another site."""
    location = _root_of(request) + quote(target.address, safe="/?&=%+#", errors="replace")
    return web.Response(status=303, headers={"Location": location})


def _remember(request: web.Request, response: web.Response, name: str, value: str) -> None:
    path, is_secure = _COOKIE_PATHS[name], request.headers["Origin"].startswith("https:")
    response.set_cookie(
        name, value, max_age=SESSION_SECONDS, path=path, httponly=True, samesite="Lax", secure=is_secure
    )
