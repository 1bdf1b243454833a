"""Who may do what over HTTP: programs by a bearer token, and people by a session that the token opens."""

import hmac
import secrets
import time
from typing import Literal
from urllib.parse import urlsplit

from aiohttp import web
from pydantic import SecretStr

from afterwit.settings.lessons import ServeSettings, is_loopback
from afterwit.store import sign_outs
from afterwit.store.database import Store
from afterwit.store.location import address_of

Right = Literal["read", "review"]

SESSION_SECONDS = 7 * 86_400
_REVIEW_IS_OFF = "review is off: this service has no --review-token"
_ONLY_READS = "the read token only recalls lessons; this needs the review token"


class Denied(Exception):
    def __init__(self, cause: str, status: int, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause
        self.status = status


class Access:
    """Each check raises Denied."""

    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._allowed = {_host_name(host) for host in settings.allowed_host} - {""}
        self.needs_token = bool(settings.read_token or settings.review_token)

    def check_api(self, request: web.Request, right: Right) -> None:
        self._check_host(request)
        if request.method not in ("GET", "HEAD"):
            self._check_origin(request)
            # Another site's form cannot send this type, and its script is never given leave to.
            if request.content_type != "application/json":
                raise Denied("origin", 415, "a change must be sent as application/json")
        self._check_token(request, right)

    def check_page(self, request: web.Request) -> None:
        self._check_host(request)
        if request.method not in ("GET", "HEAD"):
            # Any site can send a form, and a browser always says which one did.
            if "Origin" not in request.headers:
                raise Denied("origin", 403, "a form must come from this page; programs use the API at /v1")
            self._check_origin(request)

    def check_review_token(self, token: str) -> None:
        if not self._settings.review_token:
            raise Denied("token", 403, _REVIEW_IS_OFF)
        if _matches(token, self._settings.read_token):
            raise Denied("token", 403, _ONLY_READS)
        if not _matches(token, self._settings.review_token):
            raise Denied("token", 403, "that token is wrong")

    def _check_host(self, request: web.Request) -> None:
        """Another site can point its own name at 127.0.0.1, and would then be same-origin with the page.

        Beyond loopback the service has names that it cannot know, and a token that no other site has.
        """
        name = _host_name(request.headers.get("Host", ""))
        if is_loopback(self._settings.host) and not (is_loopback(name) or name in self._allowed):
            raise Denied("host", 403, "this host name is not served; --allowed-host adds one")

    def _check_origin(self, request: web.Request) -> None:
        origin = request.headers.get("Origin")
        # An exact match: another port of the same machine is another origin.
        own = origin is None or origin.partition("://")[2].lower() == request.headers.get("Host", "").lower()
        site = request.headers.get("Sec-Fetch-Site", "same-origin")
        if site != "same-origin" or not (own or _host_name(origin or "") in self._allowed):
            raise Denied("origin", 403, "changes from another site are refused; --allowed-host names a proxy")

    def _check_token(self, request: web.Request, right: Right) -> None:
        read, review = self._settings.read_token, self._settings.review_token
        if not self.needs_token:
            return
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        given = given.strip() if scheme.lower() == "bearer" else ""
        if _matches(given, review) or (right == "read" and _matches(given, read)):
            return
        if right == "review" and not review:
            raise Denied("token", 403, _REVIEW_IS_OFF)
        if _matches(given, read):
            raise Denied("token", 403, _ONLY_READS)
        raise Denied("token", 401, f"this needs the {right} token, as `Authorization: Bearer TOKEN`")


class Sessions:
    """A session is signed, so it holds no token and every replica accepts it, until the store ends it."""

    def __init__(self, store: Store, token: SecretStr | None) -> None:
        self._store = store
        self._key = token.get_secret_value().encode() if token else b""
        self.service = self._signed(address_of(store.path))[-8:]
        """Ends its cookies' names, since all ports of a host share cookies. Replicas have the same."""

    def open(self) -> str:
        return self._signed(f"{int(time.time() + SESSION_SECONDS)}.{secrets.token_hex(8)}.{self.service}")

    def is_open(self, session: str) -> bool:
        if not self._is_current(session):
            return False
        with self._store.reading() as db:
            return not sign_outs.has(db, session)

    def end(self, session: str) -> None:
        if self._is_current(session):
            with self._store.writing() as db:
                sign_outs.add(db, session, int(session.partition(".")[0]), time.time())

    def _is_current(self, session: str) -> bool:
        claim = session.rpartition(".")[0]
        is_ours = (
            self._key and claim.endswith(self.service) and _matches(session, SecretStr(self._signed(claim)))
        )
        return bool(is_ours) and int(claim.partition(".")[0]) > time.time()

    def _signed(self, claim: str) -> str:
        return f"{claim}.{hmac.digest(self._key, claim.encode(errors='replace'), 'sha256').hex()}"


def _matches(given: str, token: SecretStr | None) -> bool:
    return token is not None and hmac.compare_digest(
        given.encode(errors="replace"), token.get_secret_value().encode(errors="replace")
    )


def _host_name(address: str) -> str:
    """Of a URL, or of a host with or without a port; empty if there is none."""
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""
