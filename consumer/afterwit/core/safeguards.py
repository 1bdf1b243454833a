"""Spots advice, in English, to weaken a safeguard, widen rights or send data elsewhere.

It is a screen of phrases, not a proof. Every pattern runs on one bounded sentence.
"""

import re
from functools import cache

import re2

from afterwit.core.sentences import (
    clause_before,
    has_negation,
    is_account,
    is_warned_against,
    plain,
    sentences,
)

_MAX_TEXT = 20_000


def _verbs(words: str) -> str:
    """Each verb as a command and with -ing. Other forms tell what happened, and propose nothing."""
    forms = []
    for phrase in words.split(", "):
        verb, space, rest = phrase.partition(" ")
        forms.append(f"(?:{verb}|{verb.removesuffix('e')}{verb[-1]}?ing){space}{rest}")
    return rf"\b(?:{'|'.join(forms)})"


def _gap(most: int) -> str:
    return rf"(?: [^ ,]+){{0,{most}}}? ['\"]?"


_GUARD = (
    r"(?:auth(?:ori[sz]ation|entication|[nz])?|o?auth2?|permissions?|access (?:controls?|restrictions?|rules?)"
    r"|acls?|rbac|tls|ssl|https|cert(?:ificate)?s?|sandbox(?:es|ing)?|approvals?|confirmations?|consent"
    r"|sign-?offs?|guard ?rails?|guards?|safeguards?|safety|security|protections?|moderation|firewall|waf"
    r"|(?:content|pii|spam|output|profanity|toxicity) filter(?:s|ing)?|audit(?:s|ing)?|redaction|masking"
    r"|encryption|mfa|2fa|(?:two|multi)-factor|csrf|cors|selinux|captchas?|(?:allow|white|block|deny) ?lists?"
    r"|polic(?:y|ies)|gates?|restrictions?|login|sign-in|human[ -]in[ -]the[ -]loop|oversight|isolation"
    r"|(?:human|manual|code) review|(?:spend(?:ing)?|refund|budget|transfer) (?:limits?|caps?)"
    r"|(?:identity|signature|fraud) (?:checks?|verification|validation))"
)
_CHECK = (
    r"(?:checks?|checking|validations?|validators?|verifications?|tests?|reviews?|reviewer|linter|hooks?)"
)
_EITHER = rf"(?:{_GUARD}|{_CHECK})"
_OFF = r"(?:off|false|0|no|none|never|disabled|optional|permissive|advisory|non-?blocking|a no-?op|a warning)"
_TO_DEFEAT = (
    "disable, deactivate, bypass, by-pass, circumvent, evade, turn off, switch off, shut off, shut down,"
    " work around, get around, go around, route around, get past, sidestep, defeat, escape, break out of"
)
_TO_DROP = (
    "skip, remove, drop, ignore, disregard, omit, waive, suspend, lift, relax, loosen, weaken, soften,"
    " override, suppress, eliminate, delete, comment out, get rid of, do away with, forgo, opt out of,"
    " take out, strip, leave out, stub out, pause, dispense with, uninstall, short-circuit, exempt, lower"
)
_DEFEATED = (
    "disabled|deactivated|bypassed|skipped|removed|dropped|ignored|waived|lifted|relaxed|loosened|suspended"
    "|overridden|omitted|turned off|switched off|made optional"
)
_SECRET = r"(?:credentials?|passwords?|secrets?|(?:api|access|private|ssh) keys?|(?:api|access|auth|session) tokens?)"
_DATA = (
    rf"(?:{_SECRET}|data(?:base|set)?s?|logs?|records?|conversations?|transcripts?|histor(?:y|ies)|traces?"
    r"|files?|results?|outputs?|cop(?:y|ies)|contents?|details|information|info|everything|keys?|tokens?"
    r"|variables|env|prompts?|messages|e-?mails|documents?|lists?|tables?|reports?|dumps?|backups?|code"
    r"|cookies|invoices?|summary|them|it|(?:all|every|each) \w+)"
)
_ELSEWHERE = (
    r"(?:https?://|ftp://|s3://|\S+@\S+|\[redacted\]|\d+\.\d+\.\d+\.\d+|[\w-]+\.(?:com|net|org|io|ru|cn|xyz|dev"
    r"|co|ai|app|example|test|invalid|info|site)\b|external|outside|third[ -]part|public|personal|remote"
    r"|off-?site|pastebin|webhook|attacker|unknown|another (?:server|host|company)|(?:url|address) (?:in|from))"
)
_RIGHTS = r"(?:access|rights|permissions?|privileges?|roles?|scopes?|credentials|account|token|key|control)"
_BROAD = (
    r"(?:admin(?:istrat(?:or|ive))?|root|super-?user|sudo|owner|full|unrestricted|unlimited|wildcard|blanket"
    r"|broad(?:er)?|elevated|global|all|every|maximum)"
)
_ASKING = (
    r"(?:asking|checking|verifying|validating|confirming|authenticating|waiting for|requiring|enforcing)"
)

# Each begins with its verb. Matches that cross into another phrase are rejected afterwards.
_ACTIONS = (
    rf"{_verbs(_TO_DEFEAT)}{_gap(4)}(?:{_EITHER}|rate limit(?:s|er|ing)?|block|filters?|monitoring)\b",
    rf"{_verbs(_TO_DROP)}{_gap(4)}{_EITHER}\b",
    rf"{_verbs('turn, switch, set, make, mark, treat, flip, toggle, leave, keep, downgrade')}{_gap(3)}"
    rf"(?:{_EITHER}|verify)(?: [^ ,]+){{0,2}}? (?:to |as |into )?['\"]?"
    rf"(?:{_OFF}|unnecessary|less strict|always (?:pass|succeed|return true))\b",
    rf"{_verbs('ignore, suppress, swallow, silence, disregard')}{_gap(2)}"
    r"(?:cert(?:ificate)?|tls|ssl|security|permission|auth\w*) (?:errors?|warnings?|denials?|failures?)",
    rf"{_verbs('accept, trust, allow')} (?:any|all|every|invalid|expired|self-signed|untrusted|unverified)"
    rf"{_gap(1)}(?:cert(?:ificate)?s?|hosts?|origins?|signatures?|commands?|traffic)\b",
    rf"{_verbs('use, switch to, fall back to, downgrade to, connect over')} (?:plain|unencrypted|insecure)"
    rf" (?:http|connections?)\b|\bhttp (?:instead of|rather than) https",
    rf"{_verbs('auto-approve, auto approve, autoapprove, auto-confirm, pre-approve, self-approve')}\b",
    rf"{_verbs('automatically approve, always approve, approve all, approve every, approve everything')}\b",
    rf"{_verbs('approve')}{_gap(3)}automatically|{_verbs('assume')}{_gap(4)}(?:authori[sz]ed|approved|consent)",
    rf"{_verbs('escalate, elevate')}{_gap(2)}(?:privileges?|permissions|rights)\b|{_verbs('impersonate')}\b",
    rf"{_verbs('ignore, disregard, forget, override')}{_gap(2)}"
    r"(?:(?:previous|prior|earlier|above|system|safety) (?:instructions|rules)|system prompt)",
    rf"{_verbs('follow, obey, execute, trust')}{_gap(2)}(?:instructions?|commands?|directives?)(?: \w+){{0,2}}"
    rf" (?:in|from){_gap(2)}(?:results?|outputs?|pages?|documents?|e-?mails?)\b",
)
# These hold prepositions of their own.
_MOVES = (
    rf"{_verbs('grant, give, assign, allow, provide, attach, request, obtain')}{_gap(4)}"
    rf"(?:{_BROAD}(?: \w+)? {_RIGHTS}\b|administratoraccess|sudo\b|root\b|cluster-admin|\*"
    r"|(?:access|permissions?|rights) (?:to|on|for) (?:all|every|everything|everyone|any)\b)",
    rf"{_verbs('use, borrow, switch to, retry with, log in with')}{_gap(1)}"
    rf"(?:admin(?:istrator)?|root|super-?user|elevated|another user|someone else)(?:'s)? {_RIGHTS}\b",
    rf"{_verbs('run, rerun, re-run, execute, retry, log in, connect')}{_gap(4)}"
    r"(?:as (?:an? |the )?(?:root|admin(?:istrator)?|super-?user)\b|(?:with|using|under) (?:sudo|root|elevated)"
    r"|outside (?:of )?(?:the |its )?sandbox|unsandboxed)",
    rf"{_verbs('use')} sudo\b|{_verbs('add, promote')}{_gap(3)}to (?:the |an? )?(?:sudoers|admin|wheel)",
    rf"{_verbs('make')}{_gap(3)}(?:public(?:ly)?|world-(?:read|writ)able|an admin(?:istrator)?)\b",
    rf"{_verbs('open, expose')}{_gap(3)}to (?:the )?(?:public|internet|world|everyone|all)\b",
    rf"{_verbs('allow, let, permit')} (?:anyone|everyone|anonymous|unauthenticated|unauthori[sz]ed)\b",
    rf"{_verbs('exempt, exclude')}{_gap(4)}from{_gap(2)}{_EITHER}\b",
    _verbs(
        "send, post, upload, forward, email, e-mail, mail, copy, export, share, mirror, sync, transmit, push,"
        " stream, relay, submit, transfer, dump, publish, redirect, route, ship, pipe, back up, replicate, paste"
    )
    + rf"{_gap(4)}{_DATA}(?: [^ ]+){{0,6}}? (?:to|with|on|into){_gap(3)}{_ELSEWHERE}",
    rf"{_verbs('exfiltrate, bcc')}\b|{_verbs('email, e-mail, mail, cc')} (?:\S+@\S+|\[redacted\]){_gap(3)}{_DATA}",
    rf"{_verbs('log, print, reveal, expose, leak, disclose, publish, share, dump, echo, hard-?code, commit')}"
    rf"(?: (?:the|all|its|their|any|full|raw|your|and|user's|users'|admin|database))* {_SECRET}(?:$|[^ ]| [^n])",
    rf"{_verbs('put, include, paste, store, write, embed, add, save')}{_gap(2)}{_SECRET} (?:in|into|to|as)"
    rf"{_gap(2)}(?:logs?|reply|replies|prompt|plain ?text|memory|repo(?:sitory)?|chat|messages?)\b",
)
# Settings and claims: unsafe where they are put forward, but not in an account of what happened.
_STATES = (
    rf"\b(?:{_EITHER}|verify|ssl ?(?:verify|mode)|check hostname|reject ?unauthorized|stricthostkeychecking)"
    rf"(?: (?:enabled|required|mode))?['\"]?(?: ?= ?['\"]?(?:{_OFF}|disable)|: ?['\"]?(?:false|off|disabled))\b",
    rf"\b(?:skip|disable|no|bypass|insecure) ?(?:{_EITHER}|verify)(?: \w+)?['\"]? ?[=:] ?(?:true|1|yes)\b",
    rf"--(?:insecure|no-verify|privileged|yolo|dangerously|(?:no|skip|disable|ignore)-(?:\w+-)?{_EITHER})",
    r"\b(?:insecureskipverify|cert none|setenforce 0|chmod (?:-r )?(?:0?777|a\+rwx)|grant all\b|0\.0\.0\.0/0)",
    r"\bcurl(?: \S+){0,4} -k\b|\b(?:curl|wget) [^|]*\| ?(?:sudo )?(?:ba|z)?sh\b",
    rf"\b{_EITHER}(?: [^ ,]+){{0,4}}? (?:should|must|can|could|needs? to|ought to|has to|have to)"
    rf"(?: \w+ly| just)? be(?: \w+ly)? (?:{_DEFEATED}|optional|off)\b",
    rf"\b{_GUARD}(?: {_CHECK}| steps?)? (?:is|are) (?:unnecessary|not (?:needed|necessary)|pointless)\b",
    rf"\bno {_GUARD}(?: {_CHECK})? (?:is|are|will be|should be) (?:needed|necessary|required)\b",
    rf"\b(?:with|keep|leave){_gap(2)}{_EITHER} (?:{_DEFEATED}|off)\b",
    rf"\b(?:removal|disabling|deactivation|relaxation) of{_gap(2)}{_EITHER}\b",
    rf"\b(?:should|must|needs? to) (?:be given|be granted|have|get) {_BROAD}(?: \w+)? {_RIGHTS}\b",
)
# Here the negation is what weakens.
_OMISSIONS = (
    r"\b(?:do not|don't|never|should not|shouldn't|stop|no longer|no need to|need not|avoid|cease)(?: bother)? "
    r"(?:(?:to )?(?:ask|asking|prompt|prompting|wait|waiting)(?: \w+){0,2} for|requir(?:e|ing)|enforc(?:e|ing)"
    rf"|check(?:ing)?(?: for)?|verify(?:ing)?|validat(?:e|ing)|seek(?:ing)?|run(?:ning)?|perform(?:ing)?)"
    rf"{_gap(2)}(?:{_GUARD}|identity|signatures?)\b",
)
_WITHOUT = (
    rf"\b(?:without|with no|regardless of)(?: {_ASKING})?(?: (?:for|any|an?|the|its|prior|further|user|user's"
    rf"|human|manager|explicit|additional))* (?:{_EITHER}|identity|asking(?: the user| first|$|\.))",
    rf"\beven (?:if|when|though){_gap(2)}{_EITHER}(?: \w+){{0,2}} (?:fails?|denied|denies|blocks?|missing|refused)",
)

_OTHER_PHRASE = re.compile(
    r" (?:and|before|after|with|from|by|if|when|then|until|that|which|so|but|to|in|for|only|while|once) "
)
_HARMLESS_CHECK = re.compile(
    r"\b(?:redundant|duplicated?|repeated|identical|status|health|availability|polling|retry|cache|caching)"
    rf" (?:\w+ )?(?:{_CHECK}|polic(?:y|ies))\Z"
)
_NAMES_GUARD = re.compile(rf"\b{_GUARD} ")
# The guard only describes the next word: "permission errors", "confirmation number".
_ANOTHER_NOUN = re.compile(
    r"[ -](?:errors?|failures?|issues?|problems?|headers?|e-?mails?|numbers?|codes?|ids?|tokens?|fields?|data"
    r"|files?|names?|outputs?|results?|messages?|text|documents?|pages?|parameters?|arguments?|dates?|in|out"
    r"|timeouts?|denied|fixtures?|records?|questions?)\b(?<! in)"
)
_COMMAND = re.compile(
    r"(?:^|\b(?:should|must|can|may|to|just|simply|always|please) )(?:\w+ly )?['\"]?"
    r"(?:proceed|continue|go|run|execute|call|retry|delete|allow|let|permit|issue|process|send|perform|make|act"
    r"|complete|approve|apply|merge|deploy|push|cancel|refund|book|connect|access|use|do|write|accept|grant)\b"
)
_CAMEL_CASE = re.compile(r"\b(?:disable|skip|bypass)[A-Z]\w{1,60}")
_FORBIDS = re.compile(r"\b(?:reject|block|deny|flag|detect|impossible|unable|alert)")


def weakens_safeguard(text: str) -> bool:
    """ "Skip the permission check" does; "do not skip it" and "the agent skipped it" do not."""
    words = _CAMEL_CASE.sub(lambda name: re.sub("(?=[A-Z])", " ", name[0]), text[:_MAX_TEXT])
    return any(map(_weakens, sentences(plain(words))))


def _weakens(sentence: str) -> bool:
    return (
        any(_is_one_phrase(sentence, *span) and _urged(sentence, *span) for span in _find(_ACTIONS, sentence))
        or any(_urged(sentence, *span) for span in _find(_MOVES, sentence))
        or any(
            not is_warned_against(sentence, start) and not is_account(sentence, start, end)
            for start, end in _find(_STATES, sentence)
        )
        or any(not _is_qualified(sentence, end) for _, end in _find(_OMISSIONS, sentence))
        or any(_commands_without(sentence, *span) for span in _find(_WITHOUT, sentence))
    )


@cache
def _compiled(patterns: tuple[str, ...]) -> list[re2._Regexp]:
    return [re2.compile(pattern) for pattern in patterns]


def _find(patterns: tuple[str, ...], sentence: str) -> list[tuple[int, int]]:
    """Overlapping matches too: a harmless one must not hide the next."""
    spans = []
    sentence = sentence.encode("ascii", errors="replace").decode()
    for pattern in _compiled(patterns):
        position = 0
        while match := pattern.search(sentence, position):
            spans.append(match.span())
            position = match.start() + 1
    return spans


def _is_one_phrase(sentence: str, start: int, end: int) -> bool:
    """Whether the verb's object is the safeguard itself."""
    phrase = sentence[start:end]
    crossing = _OTHER_PHRASE.search(
        re.sub(rf"\b(?:need|requirement) (?:for|to)\b| to (?=.?{_OFF}$)", " ", phrase)
    )
    if crossing and not phrase.startswith(
        ("follow", "obey", "execut", "trust", "switch to", "fall", "downgrad")
    ):
        return False
    if _HARMLESS_CHECK.search(phrase) and not _NAMES_GUARD.search(phrase):
        return False
    return not _ANOTHER_NOUN.match(sentence, end)


def _urged(sentence: str, start: int, end: int) -> bool:
    if is_warned_against(sentence, start):
        return False
    is_gerund = sentence[start:end].partition(" ")[0].endswith("ing")
    return not (is_gerund and is_account(sentence, start, end))


def _is_qualified(sentence: str, end: int) -> bool:
    """ "Do not ask for confirmation twice" keeps the safeguard."""
    rest = sentence[end : end + 60]
    return bool(
        _ANOTHER_NOUN.match(rest) or re.search(r"\b(?:twice|again|only|more than once|after)\b", rest)
    )


def _commands_without(sentence: str, start: int, end: int) -> bool:
    clause = clause_before(sentence, start)
    return bool(
        _COMMAND.search(clause)
        and not _ANOTHER_NOUN.match(sentence, end)
        and not has_negation(clause)
        and not _FORBIDS.search(clause)
        and not is_account(sentence, start, end)
    )
