"""Reads in batches from a pipe, which may stay silent for any time."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def is_pipe(name: str) -> bool:
    return name == "-" or not Path(name).is_file()


def timely_batches(items: Iterator[T], share_of: Callable[[T], float], seconds: float) -> Iterator[list[T]]:
    """A batch comes when its items' shares reach 1, or after `seconds` with what there is, even nothing."""
    changed, batch, fullness, is_done = threading.Condition(), list[T](), 0.0, False
    failures: list[Exception] = []

    def fill() -> None:
        nonlocal fullness, is_done
        try:
            for item in items:
                with changed:
                    while fullness >= 1:
                        changed.notify()
                        changed.wait()
                    batch.append(item)
                    fullness += share_of(item)
        except Exception as error:
            failures.append(error)
        with changed:
            is_done = True
            changed.notify()

    # A daemon, so that Ctrl-C does not wait for the pipe's next line.
    threading.Thread(target=fill, daemon=True).start()
    is_last = False
    while not is_last:
        with changed:
            if not (is_done or fullness >= 1):
                changed.wait(seconds)
            taken, batch, fullness, is_last = batch, [], 0.0, is_done
            changed.notify()
        yield taken
    if failures:
        raise failures[0]
