"""Prints for people: safe lines, colour, tables and progress. No text is ever read as rich's markup.

rich is imported only where it draws, so that a pipe does not wait for it.
"""

import re
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

# Control characters can move the cursor or retitle the window; bidirectional marks can disguise text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"^✓": "green", "^✗": "bold red", "^[!?]": "yellow", r"^ {4}\S+( \d+)?(?= )": "cyan"}
_PROGRESS_SECONDS = 2


def one_line(text: str, width: int = 200) -> str:
    """`text` on one line of at most `width` characters, with no control characters."""
    line = _UNPRINTABLE.sub("?", " ".join(text[: width * 20].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def show(text: str) -> None:
    """Prints lines. On a terminal, the marks and labels that open them are coloured."""
    if not sys.stdout.isatty():
        print(text)
        return
    from rich.console import Console
    from rich.text import Text

    styled = Text(text)
    for pattern, style in _STYLES.items():
        styled.highlight_regex(f"(?m){pattern}", style)
    Console().print(styled, soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], numbers: Collection[str] = ()) -> str:
    """Aligned columns, with `numbers` to the right. In a pipe a row is one line, so that grep finds it."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        return _unfolded([header, *cells], [name in numbers for name in header])
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (
        Column(name, justify="right" if name in numbers else "left", overflow="fold") for name in header
    )
    drawn = Table(*columns, box=None, pad_edge=False)
    for row in cells:
        drawn.add_row(*map(Text, row))
    console = Console(markup=False)
    with console.capture() as captured:
        console.print(drawn)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _unfolded(rows: list[Sequence[str]], to_the_right: list[bool]) -> str:
    from rich.cells import cell_len

    columns = []
    for column, is_right in zip(zip(*rows, strict=True), to_the_right, strict=True):
        width = max(map(cell_len, column))
        padded = ((cell, " " * (width - cell_len(cell))) for cell in column)
        columns.append([gap + cell if is_right else cell + gap for cell, gap in padded])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


@contextmanager
def progress(prints_results: bool = True) -> Iterator[Callable[[str], None]]:
    """Gives a function that says how far the work is, on standard error.

    It moves a bar if that would not mix with the results, and otherwise prints a line now and then.
    """
    if sys.stderr.isatty() and not (prints_results and sys.stdout.isatty()):
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=None)
            yield lambda text: bar.update(task, description=one_line(text))
        return
    said, due = "", time.monotonic() + _PROGRESS_SECONDS

    def say(text: str) -> None:
        nonlocal said, due
        if text != said and time.monotonic() >= due:
            said, due = text, time.monotonic() + _PROGRESS_SECONDS
            print(one_line(text), file=sys.stderr, flush=True)

    yield say
