"""Sorts failures into categories, by the pattern of their error: its values must not decide."""

import re
from functools import lru_cache
from typing import Final

from afterwit.contracts.reflection import Category
from afterwit.mining.signatures.languages import category_by_language

TRANSIENT: Final = frozenset({"timeout", "rate_limit", "unavailable"})
GUESSED: Final[tuple[Category, ...]] = (
    *("tool_error", "bad_arguments", "not_found", "rejected", "conflict", "authorization"),
    *("unavailable", "timeout", "rate_limit", "unknown_tool"),
)
"""The categories that an error's words decide."""

_STATUS = re.compile(r"(?<![\w-])[45]\d\d\b")
_BY_STATUS: Final[dict[int, Category]] = {
    **dict.fromkeys((401, 403, 407), "authorization"),
    **dict.fromkeys((404, 410), "not_found"),
    **dict.fromkeys((408, 504, 524), "timeout"),
    **dict.fromkeys((409, 412, 423), "conflict"),
    **dict.fromkeys((400, 405, 406, 413, 414, 415, 422), "bad_arguments"),
    **dict.fromkeys((500, 502, 503, 520, 521, 522, 523, 529), "unavailable"),
    402: "rejected",
    429: "rate_limit",
}

# The first that matches wins. They are matched against lower-case words, split at `_` and at capitals.
_BY_WORDS: Final[tuple[tuple[Category, str], ...]] = (
    (
        "unknown_tool",
        r"unknown (?:tool|function)|no such tool|not a valid tool|no tool named|(?:^|[:;] )method not found"
        r"|\btool (?:\S+ )?(?:is |was )?(?:not found|does not exist|not registered|not available)",
    ),
    ("rate_limit", r"rate.?limit|too many requests|throttl|quota|resource exhausted|too quickly|slow down"),
    ("bad_arguments", r"validation (?:error|failed)|invalid (?:argument|param|input)|unexpected keyword"),
    ("timeout", r"timed? ?out|deadline|took too long"),
    (
        "authorization",
        r"unauthori[sz]ed|unauthenticated|not authori[sz]ed|forbidden|permission|access (?:is )?denied"
        r"|authenticat|authori[sz]ation|credential|api key|\beacces|\beperm|log ?in (?:refused|failed"
        r"|required)|token (?:\S+ ){0,2}(?:expired|revoked|invalid)|(?:invalid|expired) (?:access )?token"
        r"|insufficient scope",
    ),
    (
        "unavailable",
        r"unavailable|unreachable|connection (?:\S+ ){0,3}(?:refused|reset|closed|error|aborted|lost|failed"
        r"|issue)|(?:not|to|n't) (?:connect|reach)|service not known|\beconn|enotfound|resolve host"
        r"|name resolution|\bdns\b|network|overloaded|bad gateway|internal (?:server )?error|server error"
        r"|temporar|try again later|broken pipe|hang up|maintenance|fetch failed|too many connections"
        r"|is down",
    ),
    ("conflict", r"conflict|already |duplicate|deadlock|\blocked|unique constraint|stale|version mismatch"),
    (
        "not_found",
        r"not found|no such|(?:not|n't) exist|enoent|(?:not|n't|unable to) (?:find|locate|resolve)|no module"
        r"|\bno \w+ (?:found|named)|not be (?:found|located)"
        r"|unknown (?:ref|id|user|key|element|column|table)",
    ),
    (
        "bad_arguments",
        r"invalid|malformed|required|missing|must be|should be|\bexpected|not a valid|unknown (?:option|flag"
        r"|field)|unrecogni[sz]ed|unsupported|bad request|syntax|pars(?:e|ing)|out of range|too (?:long"
        r"|large|big|many)|exceeds|value error|usage:|not match|unexpected token",
    ),
    (
        "rejected",
        r"rejected|declined|denied|refused|not (?:allowed|permitted|eligible|available)|cannot be|can't be"
        r"|not enough|insufficient|policy|out of stock|expired|cancell?ed|\bfirst\b|limit",
    ),
)
_RULES = [(category, re.compile(words)) for category, words in _BY_WORDS]
_WORD_BREAK = re.compile(r"_|(?<=[a-z])(?=[A-Z])")


# A field or a record may be called `timeout` or `network`. What is said of a thing decides, never its name.
IDENTIFIER: Final = re.compile(r"\b[a-z]+(?:_[a-z]+|[A-Z][a-z]+)+\b(?! (?:exceeded|reached|expired|of)\b)")
_NOUN = r"(?!(?:[a-z]+(?:ed|able)|out|and|or|but|because|due|to|for|in|on|is|was|not)\b)[\w-]++"
_THING = rf"(?P<thing>{_NOUN}(?: {_NOUN}){{0,2}})"
_OF_ITS_FORM = (
    r"(?:must|should|has to|needs to) (?:be|have|not|contain|match|start|end)\b"
    r"(?! (?:provided|set|configured))|cannot be (?:negative|empty|null|zero)|is a required"
    r"|(?:is )?(?:out of range|too (?:long|short|large|small))|is not (?:of type|an? )"
    r"|has (?:an? |the )?(?:wrong|invalid|incorrect|type)|expect(?:ed|s) an? "
)
_OF_ITS_PRESENCE = (
    r"(?:is |are |was )?(?:required|missing|invalid|not valid|not found)"
    r"|does(?: not|n't) exist|already exists"
)
_FIELD = r"(?:field|parameter|param|argument|property|attribute|option|flag|column|table|value|type)s?"
_NAMED_THINGS: Final = [
    re.compile(expression, re.IGNORECASE)
    for expression in (
        rf"(?<![\w-]){_THING}(?: <\*>)?:? (?:(?P<surely>{_OF_ITS_FORM})|{_OF_ITS_PRESENCE})",
        r"\b(?:invalid|unknown|missing|unsupported|unrecogni[sz]ed|wrong|no such|(?:not|n't) find)"
        rf"(?: required)?(?P<surely> {_FIELD}(?: for| of)?)?:? {_THING}",
    )
]
# Where the thing is one of these, its name does say what went wrong: "API key not found".
_TELLING_THING = re.compile(
    r"(?i)(?:key|token|credentials?|authenticat\w+|authori[sz]ation(?: header)?|permissions?|log ?in|scope"
    r"|error|exception|failure|issue)$|\b(?:tool|function|method)\b"
)
_SHELL_SYNTAX = re.compile(
    r"(?:\(eval\)|\b(?:ba|z)?sh):.*(?:no matches found|unknown \w+ (?:specifier|attribute)|bad (?:pattern"
    r"|substitution)|unmatched|parse error|syntax error|unexpected EOF|number expected|invalid mode)"
)
# An error that fits no other category, but tells the caller what it should have given.
_CORRECTS_THE_CALLER = re.compile(
    r"(?i)\b(?:must|should(?! (?:not|never) happen)|needs an?|looks? like|did you mean|format"
    r"|add up|sum|mismatch|(?:not|n't) equal|(?:unknown|unexpected) (?:arg|param)\w*"
    r"|(?:start|end)s? with|such as|instead|at (?:most|least)|one of|cannot be"
    r"|(?:wrong|incorrect) (?:type|value)|not of type|too (?:short|small))\b"
)
# Faults of the host, though their words are those of a wrong id or a wrong argument.
_OUTAGE = re.compile(
    r"(?i)name.not.resolved|no such host|unknown.?host|translate host ?name|nodename nor servname|getaddrinfo"
    r"|eai_again|nxdomain|gaierror|no address associated|no route to host|internet.disconnected|docker daemon"
    r"|(?:database|server|service|system|cluster) (?:\w+ )?is (?:starting|restarting|shutting down"
    r"|in recovery|not (?:yet|ready|running))|is the server running|has gone away|terminating connection"
    r"|closed the connection|admin.?shutdown|shutdown in progress|is loading the dataset"
    r"|no primary (?:server|available|found)|no healthy upstream"
)
_BROKEN_HOST = re.compile(
    r"(?i)executable (?:\S+ ){0,3}(?:doesn't exist|not found|needs to be in)|command not found"
    r"|spawn \S+ enoent|not recognized as (?:an internal|the name)"
    r"|(?:is|are) not installed|not found (?:in|on) (?:\S+ )?\W?path|shared (?:libraries|object file)"
    r"|could not find (?:chrome|chromium|browser)|no space left|enospc|read-only file system"
    r"|too many open files"
)


@lru_cache(maxsize=4096)
def category_of(pattern: str, fields: tuple[str, ...] = ()) -> Category:
    """`fields` are the identifiers in it that are known to be the tool's own."""
    if _SHELL_SYNTAX.search(pattern):
        return "bad_arguments"
    if _OUTAGE.search(pattern):
        return "unavailable"
    if _BROKEN_HOST.search(pattern):
        return "tool_error"
    pattern = IDENTIFIER.sub(lambda name: "id" if name[0] in fields else name[0], pattern)
    for named in _NAMED_THINGS:
        pattern = named.sub(_without_name, pattern)
    category = category_by_words(pattern)
    if category != "tool_error":
        return category
    return category_by_language(pattern) or (
        "bad_arguments" if _CORRECTS_THE_CALLER.search(pattern) else category
    )


def _without_name(said: re.Match[str]) -> str:
    thing = said["thing"]
    is_telling = not said["surely"] and _TELLING_THING.search(thing)
    if is_telling or _STATUS.search(thing) or category_by_words(thing) in ("tool_error", "bad_arguments"):
        return said[0]
    return said[0].replace(thing, "id")


@lru_cache(maxsize=4096)
def category_by_words(pattern: str) -> Category:
    """By its status, or else by the first telling word. Version 1 of the recipe went by nothing more."""
    words = _WORD_BREAK.sub(" ", pattern).lower()
    by_words = next((category for category, rule in _RULES if rule.search(words)), None)
    status = _STATUS.search(pattern)
    # Some services answer 403 or 400 when they throttle, and 404 for a tool that they lack.
    if status and by_words not in ("rate_limit", "unknown_tool"):
        return _BY_STATUS.get(int(status[0])) or by_words or "tool_error"
    return by_words or "tool_error"
