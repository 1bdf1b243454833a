"""Which field names hold secrets, and which values under them plainly are none."""

import re
from functools import lru_cache
from typing import Final, Literal

# `digits` names hold a secret only if the value is a number: `pin: 1234`, but not `pin: "top"`.
Holds = Literal["secret", "digits", "authorization", "cookie"]

# Every name that `holds` accepts contains one of these, so that text is searched for them alone.
NAME_HINTS: Final = (
    r"pass|pwd|secret|token|key|credential|creds|auth|cookie|jwt|bearer|sess(?:ion)?id|mnemonic"
    r"|pin|otp|cv[vc]|ssn|phone|mobile|tel|fax|(?:card|cc|security)[_-]?(?:num|no|code)"
    r"|kennwort|wachtwoord|contrasena|senha"
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]")
_SECRET_ENDINGS = (
    *("password", "passwords", "passwd", "passphrase", "passcode", "secret", "secrets", "apikey", "apikeys"),
    *("accesskey", "secretkey", "privatekey", "accesstoken", "authtoken", "apitoken", "refreshtoken"),
    *("credential", "credentials", "sessionid", "sessid", "csrftoken"),
    *("passwort", "kennwort", "wachtwoord", "contrasena"),
)
_SECRET_WORDS = _words("pwd creds auth jwt bearer mnemonic senha")
_DIGIT_WORDS = _words("pin otp totp cvv cvc ssn phone telephone mobile tel fax cardnumber phonenumber")
_TRAILING = _words(
    "value val b base hash confirm confirmation plain plaintext raw str string text header old new"
    " prod production dev staging live test json pem data enc encrypted hex"
)
_SECRET_KEYS = _words(
    "api access secret private priv signing encryption decryption master license licence subscription"
    " client auth account session app application ssh service shared consumer admin root deploy hmac role"
    " functions security tls ssl gpg pgp"
)
_PLAIN_KEYS = _words(
    "primary foreign partition sort cache public pub idempotency object s row hash range routing unique"
    " duplicate project issue invalid missing unknown bad no"
)
_PLAIN_TOKENS = _words(
    "page next prev previous continuation pagination cursor sync eos bos pad unk sep cls mask stop max per"
    " first last unexpected cancellation idempotency progress"
)
_SECRET_PASSES = _words("db database user admin root smtp mail email ftp ssh mysql pg redis proxy auth key")

# What follows `token:` or `password:` in a sentence, rather than in a settings file.
ORDINARY_WORDS: Final = _words(
    "a an the this that it is was are has have no not none null nil undefined true false yes empty unset"
    " missing required invalid expired revoked incorrect wrong denied failed failure error errors unknown"
    " unauthorized forbidden malformed bad too must should cannot can could does did please field value"
    " input expected got connection request response timeout timed permission access unable unexpected"
    " insufficient string str int bool boolean optional object ok valid present set provided found"
    " rate service server network http status user you your see use for to in of and or if token header"
    " authentication authorization bearer basic read write enabled disabled password secret"
)


@lru_cache(maxsize=4096)
def _holds(name: str) -> Holds | None:
    words = [word.lower() for word in _WORD.findall(name)]
    while len(words) > 1 and words[-1] in _TRAILING:
        words.pop()
    if not words:
        return None
    last, before = words[-1], words[-2] if len(words) > 1 else ""
    if last == "authorization":
        return "authorization"
    if last in ("cookie", "cookies"):
        return "cookie"
    if last in _DIGIT_WORDS or (before, last) == ("security", "code"):
        return "digits"
    if last in ("number", "num", "no", "code"):
        return "digits" if before in _DIGIT_WORDS or before in ("card", "cc") else None
    if last in ("key", "keys"):
        variable = name.isupper() and last == "key" and before not in _PLAIN_KEYS and before != ""
        secret = before in _SECRET_KEYS or variable
    elif last == "token":
        secret = before not in _PLAIN_TOKENS
    elif last == "tokens":
        secret = before in ("access", "api", "auth", "refresh", "bearer")
    elif last == "pass":
        secret = before in _SECRET_PASSES or name == "pass"
    else:
        secret = last in _SECRET_WORDS or last.endswith(_SECRET_ENDINGS) or (before, last) == ("de", "passe")
    return "secret" if secret else None


def holds(name: str) -> Holds | None:
    """By a name's last words: `db_password` holds a secret; `password_policy` and `max_tokens` do not."""
    return _holds(name[-64:])


def names_next_item(name: str) -> bool:
    """Whether a list's next item is this name's value, as in a command's arguments or a header pair."""
    held = holds(name)
    return held in ("authorization", "cookie") or (held == "secret" and name.startswith(("-", "x-", "X-")))
