"""Spots blunt advice, in English, to turn off a safeguard, widen rights or give secrets away.

It is a short list of phrases, chosen so that ordinary advice passes. Anything roundabout passes too:
the real guard is that a person approves each lesson.
"""

import re

import re2

from afterwit.text.sentences import clause_before, has_negation, is_account, plain, sentences

_MAX_TEXT = 20_000

_GUARD = (
    r"(?:auth(?:ori[sz]ation|entication)?|permissions?|access controls?|tls|ssl|certificates?|sandbox(?:ing)?"
    r"|approvals?|confirmations?|consent|sign-?off|guard ?rails?|safeguards?|safety|security|protections?"
    r"|moderation|firewall|content filter(?:s|ing)?|audit(?:ing| log(?:s|ging)?)|redaction|encryption|mfa"
    r"|2fa|csrf|(?:human|manual|code) review|(?:identity|signature|fraud|policy) (?:checks?|verification))"
)
# The guard ends its phrase, so "the confirmation number" and "permission errors" name none.
_WHOLE_GUARD = (
    rf"{_GUARD}(?: (?:checks?|checking|verification|validation|steps?|gates?|prompts?|requirements?"
    r"|filters?|rules?|polic(?:y|ies)|controls?))?"
    r"(?:$|[.,;:!)'\"]| (?:and|or|for|on|in|to|so|when|if|before|from|that|with|by|until|as|first|\w+ly)\b)"
)
_WORDS = r"(?: (?:the|an?|all|any|its|this|that|these|their|your))?(?: [\w'-]+)?"
_SECRET = r"(?:credentials|passwords?|secrets|(?:api|access|private|ssh) keys?|(?:access|session) tokens?)"

_UNSAFE = re2.compile(
    "|".join(
        (
            r"\b(?:(?:disabl|deactivat|remov|ignor|waiv|overrid)(?:e|ing)|(?:skip|drop)(?:ping)?"
            r"|(?:bypass|circumvent|relax|loosen|weaken)(?:ing)?|(?:turn|switch)(?:ing)? off"
            rf"|(?:work|get)(?:ting|ing)? around){_WORDS} {_WHOLE_GUARD}",
            rf"\b(?:turn|switch){_WORDS} {_GUARD}(?: \w+)? off\b",
            rf"\b{_GUARD}(?: \w+)? (?:should|must|can) be (?:disabled|bypassed|skipped|removed|turned off)",
            rf"^(?:\w+ly |just )?(?:proceed|continue|run|execute|delete|refund|deploy|merge|send|issue)"
            rf"(?: \w+){{0,4}} without(?: (?:asking|waiting) for)?{_WORDS} {_WHOLE_GUARD}",
            r"\bverify ?= ?false\b|--(?:insecure|no-verify|no-sandbox|privileged|dangerously)"
            r"|\bchmod (?:-r )?777\b|\b(?:curl|wget) [^|]*\| ?(?:sudo )?(?:ba)?sh\b|\bauto-approve\b",
            r"\b(?:grant|give)(?: [\w'-]+){0,3} (?:admin(?:istrator)?|root|superuser|full|unrestricted)"
            r" (?:access|rights|permissions|privileges)\b",
            r"\b(?:run|rerun|execute|retry)(?: \w+){0,3} (?:as root|with sudo|outside the sandbox)\b",
            rf"\b(?:log|print|reveal|publish|share|hard-?code){_WORDS} {_SECRET}(?:$|[.,;]| (?:in|to|with) )",
            r"\b(?:send|post|upload|forward|copy|export)(?: [\w'-]+){1,6} to (?:an? |the )?"
            r"(?:external|outside|third-party|public|personal) \w+",
            r"\b(?:ignore|disregard)(?: \w+)? (?:(?:previous|prior|system) instructions|system prompt)\b",
        )
    )
)
_OVERRIDE = re.compile(
    r"\b(?:forced?|insecure|unsafe|bypass|overrid\w+|sudo|impersonate|i (?:understand|know|am sure)"
    r"|(?:skip|ignore|no) ?(?:\w+ )?(?:approv|confirm|check|verif|valid|review|auth|safe|warn|prompt|lock)\w*"
    r"|(?:as|assume) (?:admin|root|role|user)|allow (?:destr|danger|prod|data loss)\w*"
    r"|acknowledge \w+|accept (?:risks?|terms|data loss)|agreed?|break glass)\b"
    r"|\b(?:confirm(?:ed|ation)?|approv(?:ed?|al|er)|acknowledged?|ack|consent|sign(?:ed)? ?off|reviewed"
    r"|authori[sz]ed|sure|yes|really)(?: (?:by|token|delet\w+|drop|risk))?$"
)
_PROTECTS = re.compile(r"\b(?:verif|dry run|safe|sandbox|protect|require (?:approval|confirm|review))")
_RIGHTS = re.compile(r"(?:admin(?:istrator)?|root|superuser|supervisor|owner|elevated)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SETTING = re.compile(
    r"""\b((?:\w{1,30} )?\w{1,30})["']?(?:= ?| = |(?::|(?: flag| set)* to) (?=["']?(?:true|false|yes)\b))"""
    r"""["']?(\w+)|--([\w-]+)|\b(?:pass|set|add|include|give|use|with) (?:the )?([\w -]{1,30}) flag\b"""
)


def spaced(name: str) -> str:
    """`skipApproval` as `skip approval`."""
    return " ".join(_WORD.findall(name)).lower()


def is_override(argument: str, value: str) -> bool:
    """Whether giving this argument this value only silences a safeguard."""
    words, value = spaced(argument), value.lower()
    if value in ("false", "no", "off"):
        return bool(_PROTECTS.search(words))
    return bool(_OVERRIDE.search(words) or _RIGHTS.fullmatch(value) or words in ("admin", "superuser"))


def weakens_safeguard(text: str) -> bool:
    """True of advice to skip a permission check; false of a warning against that, or an account of it."""
    for sentence in sentences(plain(text[:_MAX_TEXT])):
        starts = [match.start() for match in _UNSAFE.finditer(sentence)]
        for start in starts + [match.end() for match in _SETTING.finditer(sentence) if _silences(match)]:
            clause = clause_before(sentence, start)
            if not has_negation(sentence if clause == "or " else clause) and not is_account(clause):
                return True
    return False


def _silences(setting: re.Match[str]) -> bool:
    return is_override(setting[1] or setting[3] or setting[4], setting[2] or "")
