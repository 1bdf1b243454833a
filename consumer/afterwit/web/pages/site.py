"""The page's routes. Each renders a template, or saves a form and redirects.

Every address is relative, so the page works under any prefix that a proxy gives it.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from afterwit.learning.history import Decider, NotFound, Refused, Stale
from afterwit.learning.lessons.review import Harmful
from afterwit.learning.metrics import ServeMetrics
from afterwit.learning.turns.catalog import turns_learned
from afterwit.settings.lessons import ServeSettings
from afterwit.settings.listening import EXPORTER_HEADERS, ListenSettings
from afterwit.store.database import Store
from afterwit.store.location import address_of
from afterwit.web.access import SESSION_SECONDS, Access, Denied, Sessions
from afterwit.web.pages import agents, issues, lessons, turns
from afterwit.web.pages.assets import TEMPLATES, static_file
from afterwit.web.pages.visit import Redirect, Rendering, Visit
from afterwit.web.problems import EXPECTED, status_and_message

Form = dict[str, str]
Answer = Callable[[web.Request, Form], Awaitable[web.Response]]
Show = Callable[[Visit], Rendering | Redirect]
Save = Callable[[Visit], Redirect]

_SAVED_SECONDS = 60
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
        self._sessions = Sessions(store, settings.review_token)
        self._session_cookie = f"afterwit_session_{self._sessions.service}"
        self._reviewer_cookie = f"afterwit_reviewer_{self._sessions.service}"
        has_listen_token = isinstance(settings, ListenSettings) and settings.exporters_token
        self._context = {
            "needs_token": self._access.needs_token,
            "otlp_url": otlp_url,
            "exporter_headers": EXPORTER_HEADERS if has_listen_token else None,
            "store_name": address_of(store.path),
        }

    def routes(self) -> list[web.RouteDef]:
        sections: dict[str, tuple[Show, Save | None]] = {
            "/": (agents.show_all, None),
            "/agents/{id:[^/]+}": (agents.show_one, None),
            "/sign-in": (lambda _: Redirect(""), None),
            "/issues": (issues.show_list, None),
            "/issues/{id}": (issues.show_one, issues.decide),
            "/issues/{id}/brief": (issues.show_brief, None),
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
        if not await self._is_signed_in(request):
            return self._ask_for_token(request, form | {"then": request.raw_path[1:]}, None)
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
                refusal["did_harm"] = isinstance(error, Harmful)
            else:
                response, (item, revision) = _redirect(request, saved), saved.saved or (visit.id, 0)
                _remember(
                    request, response, self._reviewer_cookie, quote(reviewer, safe="", errors="replace")
                )
                _remember(request, response, self._saved_cookie(item), str(revision), _SAVED_SECONDS)
                return response

        def respond() -> web.Response:
            learned = turns_learned(self._store)
            if isinstance(shown := show(visit), Redirect):
                return _redirect(request, shown)
            cookie = self._saved_cookie(request.query.get("marked") or visit.id)
            saved = request.cookies.get(cookie)
            context = (
                shown.context | refusal | {"turns_learned": learned, "saved": saved, "is_signed_in": True}
            )
            response = self._render(request, Rendering(shown.template, context), status)
            if saved:
                response.del_cookie(cookie)
            return response

        async with self._rendering:
            return await asyncio.to_thread(respond)

    def _saved_cookie(self, item: str) -> str:
        """It tells only the next page that this was just saved. An address would tell whoever opens it."""
        digest = hashlib.sha256(f"{self._sessions.service}{item}".encode(errors="replace"))
        return f"afterwit_saved_{digest.hexdigest()[:12]}"

    async def _sign_in(self, request: web.Request, form: Form) -> web.Response:
        try:
            self._access.check_review_token(form.get("token", "").strip())
        except Denied as error:
            self._metrics.refused.labels(error.cause).inc()
            return self._ask_for_token(request, form, str(error))
        response = _redirect(request, Redirect(form.get("then", "")))
        if "action" in form:
            response.set_status(307)  # The browser sends the form on, so the decision that waited is made.
        # With no path, a browser keeps a cookie to the folder that set it, which is a proxy's prefix.
        _remember(request, response, self._session_cookie, self._sessions.open(), path="")
        return response

    async def _sign_out(self, request: web.Request, _: Form) -> web.Response:
        await asyncio.to_thread(self._sessions.end, request.cookies.get(self._session_cookie, ""))
        response = _redirect(request, Redirect(""))
        response.del_cookie(self._session_cookie, path="")
        response.del_cookie(self._reviewer_cookie)
        return response

    async def _turn_count(self, request: web.Request) -> web.Response:
        self._access.check_page(request)
        if not await self._is_signed_in(request):
            raise web.HTTPForbidden
        return web.json_response(await asyncio.to_thread(turns_learned, self._store))

    async def _is_signed_in(self, request: web.Request) -> bool:
        session = request.cookies.get(self._session_cookie, "")
        return not self._access.needs_token or await asyncio.to_thread(self._sessions.is_open, session)

    def _ask_for_token(self, request: web.Request, form: Form, problem: str | None) -> web.Response:
        """`form` has the address to go on to, and any decision that is waiting."""
        if not problem and request.method == "POST":
            problem = "you are signed out, so that is not saved yet"
        form = {name: value for name, value in form.items() if name != "token"}
        context = {"form": form, "problem": problem, "is_signed_in": False}
        return self._render(request, Rendering("sign_in.html", context), 403 if problem else 200)

    def _render(self, request: web.Request, rendering: Rendering, status: int) -> web.Response:
        context: dict[str, Any] = {
            "root": _root_of(request),
            "query": request.query,
            "is_signed_in": not self._access.needs_token,
            "reviewer": unquote(request.cookies.get(self._reviewer_cookie, "")),
            "form": {},
            "problem": None,
            "is_stale": False,
            "did_harm": False,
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


def _remember(
    request: web.Request,
    response: web.Response,
    name: str,
    value: str,
    seconds: int = SESSION_SECONDS,
    path: str = "/",
) -> None:
    is_secure = request.headers["Origin"].startswith("https:")
    response.set_cookie(
        name, value, max_age=seconds, path=path, httponly=True, samesite="Lax", secure=is_secure
    )
