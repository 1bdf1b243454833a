"""Posts the outbox's notices to the webhook, in order, and at least once each."""

import asyncio
import base64
import hmac
import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import aiohttp

from afterwit.errors import Stop
from afterwit.learning.notices.messages import fold_into_digest, message_of
from afterwit.learning.notices.outbox import outbox_row
from afterwit.settings.issues import WebhookSettings
from afterwit.store import outbox
from afterwit.store.database import Store
from afterwit.store.rows import NoticeRow
from afterwit.store.state import StoreState
from afterwit.text.plain import plain_line

POST_SECONDS = 10
# With waits that double up to the longest, that is about a day.
MOST_ATTEMPTS = 100
_LONGEST_WAIT = 900
_QUICK_RETRIES = 3
# These say that the notice itself is unwanted. Others, such as 401 or 404, hold for all until put right.
_REFUSALS = (400, 406, 409, 410, 413, 415, 422)
# More posts than this in five minutes are a storm, which gets a digest a minute.
CALM_POSTS = 10
_CALM_SECONDS = 300
_DIGEST_SECONDS = 60

log = logging.getLogger(__name__)


class _Answer(NamedTuple):
    problem: str | None = None
    is_refusal: bool = False
    asked_wait: int = 0


class Webhook:
    """From the time that a store first has one, learning keeps notices for it.

    `count` is told of each post that was `delivered`, `failed` or `dropped`.
    """

    def __init__(
        self, store: Store, settings: WebhookSettings, count: Callable[[str], None] = lambda _: None
    ) -> None:
        self._store = store
        self._settings = settings
        self._count = count
        self._delivered: deque[float] = deque(maxlen=CALM_POSTS)
        with store.writing() as db:
            StoreState(db)["notifying"] = 1

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Sends in a thread, so that a slow receiver holds nothing up."""
        stopping = threading.Event()

        def keep_sending() -> None:
            while not stopping.wait(0.5):
                try:
                    while not stopping.is_set() and self.send_next():
                        pass
                except Stop as error:
                    log.debug("the webhook waits for the store: %s", error)

        # A daemon, so that a post under way does not delay the exit. It is made again later.
        threading.Thread(target=keep_sending, name="webhook", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()

    def flush(self) -> int:
        """Sends all that waits, with a few quick retries. Returns how many notices are left for next time."""
        failures, progressed = 0, time.monotonic()
        while True:
            sent = self.send_next(at_once=True)
            with self._store.reading() as db:
                left = outbox.count(db)
            if sent:
                failures, progressed = 0, time.monotonic()
                continue
            # If nothing failed, another process holds the lease, or held it and died.
            failures += sent is False
            patience = POST_SECONDS if failures else 2 * POST_SECONDS
            if not left or failures > _QUICK_RETRIES or time.monotonic() - progressed >= patience:
                return left
            time.sleep(0.125 * 2**failures)

    def send_next(self, at_once: bool = False) -> bool | None:
        """Whether the oldest notice is done with; None if none is due. `at_once` does not wait to retry."""
        if not (row := self._claim(at_once)):
            return None
        with self._store.reading() as db:
            body = message_of(db, row, self._settings).model_dump_json().encode()
        problem, is_refusal, asked_wait = asyncio.run(self._post(row.notice_id, body))
        attempts, now = row.attempts + 1, self._store.now()
        is_last = is_refusal or attempts >= MOST_ATTEMPTS
        result = "delivered" if not problem else "dropped" if is_last else "failed"
        with self._store.writing() as db:
            if result == "failed":
                wait = min(max(2 ** (attempts - 1), asked_wait), _LONGEST_WAIT)
                outbox.change(db, row.notice_id, due=now + wait, leased_until=0)
            else:
                outbox.remove(db, [row.notice_id])
        self._count(result)
        if result == "failed":
            log.warning("the webhook did not take a notice (%s); it is kept", problem)
        elif result == "dropped":
            log.error(
                "the webhook did not take a notice (%s); it is dropped",
                problem,
                extra={"webhook_id": row.notice_id, "type": row.type, "attempts": attempts},
            )
        else:
            self._delivered.append(now)
        return result != "failed"

    def _claim(self, at_once: bool) -> NoticeRow | None:
        """Leases the oldest notice, so that no other process posts it meanwhile."""
        now = self._store.now()

        def is_due(row: NoticeRow | None) -> bool:
            return bool(row and row.leased_until <= now and (at_once or row.due <= now))

        with self._store.reading() as db:
            if not is_due(outbox.oldest(db)):
                return None
        with self._store.writing() as db:
            row = outbox.oldest(db)
            if not (row and is_due(row)):
                return None
            recent = [each for each in self._delivered if each > now - _CALM_SECONDS]
            untried = 0 if row.attempts or row.type == "digest" else outbox.count_untried(db)
            if untried + len(recent) > CALM_POSTS:
                if recent and recent[-1] > now - _DIGEST_SECONDS and not at_once:
                    return None
                if untried > 1:
                    outbox.add(db, [outbox_row(fold_into_digest(outbox.take_untried(db)), now)])
                    row = outbox.oldest(db) or row
                    # What follows is still part of the storm.
                    self._delivered.extend([now] * CALM_POSTS)
            outbox.change(db, row.notice_id, attempts=row.attempts + 1, leased_until=now + POST_SECONDS + 2)
            return row

    async def _post(self, notice_id: str, body: bytes) -> _Answer:
        """The URL is a secret, which no problem may repeat."""
        assert self._settings.webhook
        url = self._settings.webhook.get_secret_value()
        sent_at = str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "webhook-id": notice_id,
            "webhook-timestamp": sent_at,
        }
        if key := self._settings.signing_key:
            signature = hmac.digest(key, f"{notice_id}.{sent_at}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        try:
            async with (
                asyncio.timeout(POST_SECONDS),
                aiohttp.ClientSession(trust_env=url.startswith("https")) as session,
                session.post(url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                if 200 <= response.status < 300:
                    return _Answer()
                wait = response.headers.get("Retry-After", "")[:6]
                problem = f"status {response.status} {await _reason(response, url)}".strip()
                return _Answer(problem, response.status in _REFUSALS, int(wait) if wait.isdecimal() else 0)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return _Answer("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)


async def _reason(response: aiohttp.ClientResponse, url: str) -> str:
    """The start of the receiver's answer, without any long word of the URL."""
    start = b""
    with suppress(aiohttp.ClientError, TimeoutError):
        async with asyncio.timeout(1):
            start = await response.content.read(4000)
    text = start.decode(errors="replace")
    for word in re.findall(r"[\w-]{6,}", url):
        text = text.replace(word, "…")
    return plain_line(text)[:200]
