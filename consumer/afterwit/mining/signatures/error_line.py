"""Picks the part of an error that says what went wrong, out of stack traces, wrappers and JSON."""

import re
import unicodedata
from functools import lru_cache
from typing import Final

from afterwit.mining.calls.exits import exit_in
from afterwit.mining.signatures.blanking import VALUE
from afterwit.text.values import ANSI, STRING, unquoted

_SCANNED: Final = 4000
_MOST_FIELDS: Final = 6
_LONGEST_LINE: Final = 400

_TAG = re.compile(r"</?(?:tool_use_error|tool_error|error)>")
_PAGE_TITLE = re.compile(r"<title>([^<]{1,200})</title>", re.IGNORECASE)
_LABEL = re.compile(r"^(?:error: ?)+(?=.)", re.IGNORECASE)
_QUOTED_MESSAGE = re.compile(
    r"(^|\b\w*(?:Error|Exception)\(|\b(?i:error|err|message|msg|reason|details?|desc) ?[:=] ?)"
    rf"({STRING})(?:,?\)|(?! [a-z]+ ))"
)
_EXCEPTION_LINE = re.compile(
    r"^(?:<ref \*\d> )?(?:(?:\w{1,40}\.){0,8}[A-Z]\w{0,60}(?:Error|Exception|Timeout)\b"
    r"|(?:Error|Exception)(?: \[\w{1,60}\])?: )",
    re.MULTILINE,
)
_AFTER_LAST_FRAME = re.compile(r"\n(?=\S)")
_ONLY_EXIT = re.compile(r"(?:(?:command|process) )?(?:exit|exited with|failed with)[a-z ]*:? \d+\W*$", re.I)
_TROUBLE = re.compile(
    r".{0,80}?(?:error|fatal|fail|denied|not found|no such|cannot|could not|unknown|invalid|timed out)", re.I
)
_NOISE = re.compile(r"\t|^\W*(?:\w+ )?warn", re.I)
_STRUCTURE = re.compile(rf"{STRING}|[{{}}]", re.DOTALL)
_OPENING = re.compile(r"""(?:\[\s*)?\{\s*["']""")
_ECHO = re.compile(r"(?:arguments|args|kwargs|input|input_value|params|parameters|payload)\W{0,3}$")
_FIELD = re.compile(
    r"""["'](?i:(?:error_?)?(message|type|code|description)|(error|errors|msg|detail|reason|title|stderr)"""
    rf"""|(status|status_?code|http_status|errno|exit_?code|return_?code))["']\s*:\s*\[?({STRING}|-?\d+)""",
    re.DOTALL,
)

# A first line that says only that something failed. The cause is on a later one.
_WRAPPER: Final = re.compile(
    r"(?i)(?:[\w.]*error: )*(?:the )?(?:shell |tool |sub)?(?:command|process|script|build|task|step|call)"
    r"(?: execution)?(?: [`'\"].{0,300}[`'\"])? (?:failed|returned non-zero|exited with)[^\n]*+\n"
)
_MORE_TROUBLE: Final = re.compile(
    r"\bE[A-Z]{4,}\b|\*\*\*|(?i:\bno (?:space|rule|module)\b|refused|unable to|missing|killed|can't|panic)"
)
_OUTPUT_NOISE: Final = re.compile(r"(?i)\W*(?:\w+ )?warn|[>$+] |\s+at |(?:std(?:err|out)|output):\s*$")
_QUOTED_STATUS: Final = re.compile(r"""['"`]([45]\d\d [A-Z][A-Za-z' -]{1,40})['"`]""")
# Docker, Kubernetes and hosting platforms make up names of joined words.
_GENERATED_NAME: Final = re.compile(
    r"\b((?i:container|pod|sandbox|job|node|worker|runner|instance|machine|vm|dyno|deployment|volume|session"
    r"|workspace|environment|app|run|task):? )[a-z]+(?:[_-][a-z]+)+(?![\w(])"
)
# Python and the plain shell name a program that they cannot start as they would any missing thing.
_MISSING_PROGRAM: Final = re.compile(
    r"No such file or directory: '(ff(?:mpeg|probe)|git|docker|node|np[mx]|uvx?|java|python3?|kubectl|curl"
    r"|chrom(?:e|ium)|tesseract|pandoc|pdf\w+|convert|dot|soffice|rg|gh)'"
    r"|(?<!\S)\S*\bsh: (?:\d+: )?(\S+): not found"
)


def cause_offset(error: str) -> int:
    """Where the exception's own line starts in a stack trace; 0 in any other text."""
    if "\n" not in error or error.startswith("{"):
        return 0
    if (frame := error.rfind('\n  File "')) >= 0:
        line = _AFTER_LAST_FRAME.search(error, frame + 1)
        return line.end() if line else 0
    if "\n    at " in error[:_SCANNED] or "\n\tat " in error[:_SCANNED]:
        line = _EXCEPTION_LINE.search(error, 0, _SCANNED)
        return line.start() if line else 0
    return 0


@lru_cache(maxsize=1024)
def error_line_of(error: str) -> str:
    """One line. `error` is already clipped."""
    error = _TAG.sub("", ANSI.sub("", error))
    if page := _PAGE_TITLE.search(error):
        error = error[: error.index("<")] + page[1]
    # Twice, because a message often holds another service's JSON.
    line = _telling_line(_flattened(_flattened(error)))[:_LONGEST_LINE]
    line = " ".join(line.split())
    if not line.isprintable():
        line = "".join(filter(str.isprintable, line))
    return _LABEL.sub("", _QUOTED_MESSAGE.sub(_message, line))


def _message(match: re.Match[str]) -> str:
    """Takes the quotes off a message, which would else pass for a value."""
    label, message = match[1], unquoted(match[2])
    starts_sentence = not label and match.end() < len(match.string)
    if " " not in message or starts_sentence or label.startswith("KeyError") or not message.isprintable():
        return match[0]
    return f"{label.rstrip(' :=(')}: {message}" if label else message


def _telling_line(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines:
        return ""
    first, rest = lines[0], lines[1:]
    if rest and first.endswith(":"):
        return f"{first} {rest[0]}"
    if _ONLY_EXIT.match(first):
        # Output that tells of no trouble is the command's data, and differs from run to run.
        telling = (line for line in rest if _TROUBLE.match(line) and not _NOISE.search(line))
        return f"{first}: {next(telling, '')}"
    return first


def _flattened(text: str) -> str:
    """Replaces each JSON object with its messages, types and codes. Echoed arguments are dropped."""
    pieces = []
    position = 0
    while opening := _OPENING.search(text, position):
        before = text[position : opening.start()]
        position = _end_of_object(text, opening.start())
        fields = [] if _ECHO.search(before[-20:]) else _fields(text[opening.start() : position])
        pieces += [before, "; ".join(fields) or "0"]
        if opening[0].startswith("["):
            # The other items of a list of errors vary in number.
            return "".join(pieces)
    return "".join([*pieces, text[position:]])


def _end_of_object(text: str, start: int) -> int:
    depth = 0
    for token in _STRUCTURE.finditer(text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            return token.end()
    return len(text)


def _fields(document: str) -> list[str]:
    """In the order of their names, so that the order of keys does not matter."""
    found: dict[str, str] = {}
    for field in _FIELD.finditer(document):
        name, value = (field[1] or field[2] or field[3]).lower(), field[4]
        if value[0] in "\"'":
            value = unquoted(value).strip().partition("\n")[0]
        if value and value.lower() not in ("error", "failed", "text"):
            is_code = field[3] or name == "code"
            found.setdefault(name, f"error code {value}" if is_code and " " not in value else value)
    names = sorted(found, key=lambda name: (not found[name].startswith("error code"), name))
    return [found[name] for name in names[:_MOST_FIELDS]]


@lru_cache(maxsize=1024)
def clarified(error: str) -> str:
    """Rewrites an error so that its cause decides its pattern, where version 1 of the recipe missed it."""
    if not error.isascii():
        error = re.sub(r"(?<=\w)\u2019(?=\w)", "'", unicodedata.normalize("NFKC", error))
    # In JSON, the standard error is found without help.
    if (ended := exit_in(error)) and not (
        error.startswith("{") and ended.errors.strip() and "stderr" in error
    ):
        error = f"Exit code {ended.code}: {_cause(ended.output)}"
    elif (wrapper := _WRAPPER.match(error)) and (cause := _cause(error[wrapper.end() :])):
        error = cause
    error = _MISSING_PROGRAM.sub(r"\1\2: command not found", _QUOTED_STATUS.sub(r"\1", error))
    return _GENERATED_NAME.sub(rf"\g<1>{VALUE}", error)


def _cause(output: str) -> str:
    lines = [
        line.strip() for line in output.splitlines() if "\t" not in line and not _OUTPUT_NOISE.match(line)
    ]
    telling = (line for rule in (_TROUBLE.match, _MORE_TROUBLE.search) for line in lines if rule(line))
    return next(telling, "")
