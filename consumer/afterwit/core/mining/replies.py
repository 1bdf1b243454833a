"""What a reply gives away: that the agent could not do it, claims that it did, or made figures up."""

import re
from typing import Final

from afterwit.core.mining.values import as_text

_EDGE: Final = 600
_MOST_NUMBERS: Final = 20

_ADMITS = re.compile(
    r"\b(?:unable to|not able to|(?:was|were)n't able|could not|couldn't|(?:i|we) (?:cannot|can't|can not)"
    r"|unfortunately|i apologi[sz]e|sorry|failed to|(?:do not|don't) have (?:access|the ability)|not possible"
    r"|(?:not|n't) (?:available|accessible|working)|unavailable|gave up)"
)
_CLAIMS = re.compile(
    r"\b(?:successfully|all set|(?:has|have) been (?!unable)\w+(?:ed|nt|de|id|ne)\b|(?:i|we)(?:'ve| have) \w+(?:ed|nt)\b"
    r"|(?:is|are|was|were) (?:now )?(?:done|complete|confirmed|booked|fixed|sent|processed|updated|created|issued)"
    r"|tests (?:now )?pass)|^\W*(?:done|success|completed|fixed|all done)\b"
)
_MENTIONS_TROUBLE = re.compile(r"error|fail|timed out|not found|(?:not|n't) exist|problem|however")
_NUMBER = re.compile(r"\d[\d,]*\d(?:\.\d+)?")


def edges_of(reply: str) -> str:
    """A reply says how it went at its start or its end."""
    if len(reply) > 2 * _EDGE:
        reply = f"{reply[:_EDGE]}\n{reply[-_EDGE:]}"
    return reply.lower().replace("\u2019", "'")


def admits_defeat(edges: str) -> bool:
    return _ADMITS.search(edges) is not None


def claims_success(edges: str) -> bool:
    return _CLAIMS.search(edges) is not None and not _MENTIONS_TROUBLE.search(edges)


def unsupported_numbers(reply: str, sources: list[object]) -> int:
    numbers = {n.replace(",", "") for n in _NUMBER.findall(reply[:4000])[:_MOST_NUMBERS] if len(n) > 2}
    if not numbers:
        return 0
    text = as_text(sources).replace(",", "")
    return sum(number not in text for number in numbers)
