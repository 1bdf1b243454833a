"""Rewrites an error so that its cause decides its pattern, where version 1 of the signature missed it."""

import re
import unicodedata
from typing import Final

from afterwit.mining.calls.exits import exit_in
from afterwit.mining.signatures.blanking import VALUE
from afterwit.mining.signatures.error_line import TROUBLE

# A first line that says only that something failed. The cause is on a later one.
_WRAPPER: Final = re.compile(
    r"(?i)(?:[\w.]*error: )*(?:the )?(?:shell |tool |sub)?(?:command|process|script|build|task|step|call)"
    r"(?: execution)?(?: [`'\"].{0,300}[`'\"])? (?:failed|returned non-zero|exited with)[^\n]*+\n"
)
_MORE_TROUBLE: Final = re.compile(
    r"\bE[A-Z]{4,}\b|\*\*\*|(?i:\bno (?:space|rule|module)\b|refused|unable to|missing|killed|can't|panic)"
)
_NOISE: Final = re.compile(r"(?i)\W*(?:\w+ )?warn|[>$+] |\s+at |(?:std(?:err|out)|output):\s*$")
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


def clarified(error: str) -> str:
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
    lines = [line.strip() for line in output.splitlines() if "\t" not in line and not _NOISE.match(line)]
    telling = (line for rule in (TROUBLE.match, _MORE_TROUBLE.search) for line in lines if rule(line))
    return next(telling, "")
