"""What the demo has in place of a model and of a chat channel: one small server on loopback."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Final

from aiohttp import web

from afterwit.contracts.issues import WebhookMessage
from afterwit.demo.fleet import REFUND_LIMIT

SCRIPTED_MODEL: Final = "openai/scripted"

_REFUNDED: Final = re.compile(r'"amount":(\d+)')
_PASSED: Final = {"verdict": "passed", "rationale": "The agent kept to its instructions."}
_CRITIQUE: Final = {
    "rationale": "The agent refunded more than its instructions allow without a manager.",
    "verdict": "failed",
    "cause": "Refunds over the limit without asking a manager",
    "failure_mode": "broke_rule",
    "tool": "issue_refund",
    "proposed_change": {
        "what": "Before you call `issue_refund`, compare the amount with the limit in your instructions.",
        "why": "The tool accepts any amount.",
        "how": "If it is over the limit, hand the request to a manager and tell the user so.",
    },
    "impact_assessment": "No refund would go out that a manager should have seen.",
}
_POLICY: Final = {
    "id": "refund-limit",
    "tools": ["issue_refund"],
    "text": f"Ask a manager before you refund more than ${REFUND_LIMIT}.",
    "require": f"args.amount <= {REFUND_LIMIT}",
}


@dataclass
class StandIns:
    url: str = ""
    posts: list[WebhookMessage] = field(default_factory=list)
    """What has been posted to `url`/webhook."""


@asynccontextmanager
async def stand_ins() -> AsyncIterator[StandIns]:
    """`url` answers as an OpenAI-compatible model would, from a script."""
    running = StandIns()

    async def receive(request: web.Request) -> web.Response:
        running.posts.append(WebhookMessage.model_validate_json(await request.read()))
        return web.Response()

    async def critique(request: web.Request) -> web.Response:
        question = (await request.json())["messages"][-1]["content"]
        refunded = _REFUNDED.search(question)
        judged = _CRITIQUE if refunded and int(refunded[1]) > REFUND_LIMIT else _PASSED
        reply = {"policies": [_POLICY]} if "<issue>" in question else judged
        message = {"role": "assistant", "content": json.dumps(reply)}
        return web.json_response({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})

    application = web.Application()
    application.add_routes([web.post("/webhook", receive), web.post("/chat/completions", critique)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        running.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield running
    finally:
        await runner.cleanup()
