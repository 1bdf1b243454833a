"""`afterwit doctor`"""

import json
import shutil
import sys
import textwrap
from collections import Counter
from typing import TYPE_CHECKING, Final

from afterwit.cli.command import Command
from afterwit.cli.display import counted
from afterwit.cli.logs import configure_logs
from afterwit.cli.terminal import one_line, show
from afterwit.settings.base import LogSettings, OutputSettings
from afterwit.settings.doctor import DoctorSettings

if TYPE_CHECKING:
    from afterwit.tools.doctor import Observation

_SCHEMA_VERSION: Final = 1
_LONGEST: Final = 1000
_MARKS: Final = {"ok": "✓", "warning": "!", "problem": "✗", "skipped": "-"}


class Options(LogSettings, OutputSettings, DoctorSettings):
    """Check what `run` needs, given the same flags, and say what to fix. It changes nothing.

    Exits 0 if there are warnings at most, and 2 if there is a problem.
    """


async def run(options: Options) -> int:
    from afterwit.tools.doctor import check_up

    configure_logs(options)
    counts: Counter[str] = Counter()
    async for finding in check_up(options):
        counts[finding.status] += 1
        show(_as_json(finding) if options.as_json else _for_people(finding))
        sys.stdout.flush()
    print(
        f"{counted(counts['problem'], 'problem')}, {counted(counts['warning'], 'warning')}.", file=sys.stderr
    )
    return 2 if counts["problem"] else 0


def _as_json(finding: "Observation") -> str:
    fields = {name: text and one_line(text, _LONGEST) for name, text in vars(finding).items()}
    return json.dumps({"schema_version": _SCHEMA_VERSION} | fields)


def _for_people(finding: "Observation") -> str:
    # Unwrapped in a pipe, so that grep finds a whole message.
    width = max(60, shutil.get_terminal_size().columns) if sys.stdout.isatty() else 2 * _LONGEST
    rows = {f"{_MARKS[finding.status]} {finding.check}": finding.message, "  → fix": finding.fix}
    return "\n".join(
        textwrap.fill(
            one_line(text, _LONGEST),
            width,
            initial_indent=f"{label:<16}",
            subsequent_indent=" " * 16,
            break_on_hyphens=False,
        )
        for label, text in rows.items()
        if text
    )


COMMAND = Command(Options, run)
