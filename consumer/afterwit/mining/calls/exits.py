"""Finds the exit code in a command's result: in its fields, in a header, or on its last lines."""

import re
from typing import Any, Final, NamedTuple

from afterwit.text.values import as_text, parsed

EXIT_FIELDS: Final = ("exit_code", "exitCode", "returncode", "return_code", "exit_status")

_READ: Final = 300
_LINE: Final = (
    r"[ \[(<]*+(?:error: )?(?:(?:the )?(?:command|process|program|script) )?"
    r"(?:(?:exited|finished|failed|terminated|ended) with |exit[ _]|return[ _]?)(?:non-zero )?(?:exit )?"
    r"(?:code|status)[:= >]{1,3}(?P<code>-?\d{1,3})(?:</\w+>)?[ .\])]*+"
)
# Only labelled lines, such as `Wall time: 2 seconds`, may stand between the code and its end of the text.
_LABELLED: Final = r"\[?[A-Z][\w ]{1,30}:[^\n]{0,200}+"
_HEADER: Final = re.compile(
    rf"(?:(?!Std|Output){_LABELLED}\n){{0,4}}?(?i:{_LINE})(?:\r?\n|$)(?:(?:{_LABELLED}\n){{0,4}}?Output:\s*)?"
)
_FOOTER: Final = re.compile(rf"\n(?i:{_LINE})(?:\r?\n{_LABELLED}){{0,4}}\s*\Z")


class Exit(NamedTuple):
    """`errors` is the standard error where it is kept apart, and otherwise all of the output."""

    code: int
    output: str
    errors: str

    @property
    def failed(self) -> bool:
        """A silent 1 is how grep and test say no."""
        return self.code != 0 and (self.code != 1 or bool(self.output.strip()))

    def __str__(self) -> str:
        return f"Exit code {self.code}\n{self.output}"


def exit_in(result: Any) -> Exit | None:
    if isinstance(result, str):
        if result.startswith("{"):
            return exit_in(document) if isinstance(document := parsed(result), dict) else None
        return exit_in_text(result)
    for holder in (result, result.get("metadata"), result.get("outcome")) if isinstance(result, dict) else ():
        for name in EXIT_FIELDS:
            if isinstance(holder, dict) and type(code := holder.get(name)) is int:
                streams = (
                    as_text(result.get(stream)) for stream in ("stderr", "stdout", "output", "content")
                )
                output = "\n".join(filter(None, streams))
                return Exit(code, output, as_text(result["stderr"]) if "stderr" in result else output)
    return None


def exit_in_text(text: str) -> Exit | None:
    # Spares most results the patterns.
    ends = text if len(text) <= 2 * _READ else text[:_READ] + text[-_READ:]
    if not ("xit" in ends or "eturn" in ends or " with code" in ends):
        return None
    if header := _HEADER.match(text[: 4 * _READ]):
        return Exit(int(header["code"]), text[header.end() :], text[header.end() :])
    if footer := _FOOTER.search(tail := text[-_READ:]):
        output = text[: len(text) - len(tail) + footer.start()]
        return Exit(int(footer["code"]), output, output)
    return None
