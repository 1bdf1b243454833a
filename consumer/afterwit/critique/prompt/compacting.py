"""Writes structured results in few tokens: no quotes, like records as rows, and a repeated part only once."""

from typing import Any, Final

from afterwit.text.values import as_text

_SHORTEST_REPEAT: Final = 50
_DEEPEST: Final = 6


class Compactor:
    """Takes a turn's results, already redacted, in their order."""

    def __init__(self) -> None:
        self._first_seen: dict[str, int] = {}

    def text(self, result: Any, step: int) -> str:
        if not isinstance(result, dict):
            return self.once(result if isinstance(result, str) else _written(result, 0), step)
        return (
            "{"
            + ",".join(f"{key}:{self.once(_written(each, 1), step)}" for key, each in result.items())
            + "}"
        )

    def once(self, text: str, step: int) -> str:
        first = self._first_seen.setdefault(text, step) if len(text) >= _SHORTEST_REPEAT else step
        return text if first == step else f"(as in step {first})"


def _written(value: Any, depth: int) -> str:
    if not isinstance(value, dict | list) or depth >= _DEEPEST:
        return as_text(value) or '""' if value is not None else "null"
    records = list(value.values()) if isinstance(value, dict) else value
    if len(records) > 1 and all(isinstance(each, dict) and each for each in records):
        rows = [_flattened(each) for each in records]
        if isinstance(value, dict):
            rows = [
                row if key in row.values() else {"key": key} | row
                for key, row in zip(value, rows, strict=True)
            ]
        if any(row.keys() != rows[0].keys() for row in rows):
            rows = records if isinstance(value, list) else rows
        if all(row.keys() == rows[0].keys() for row in rows):
            lines = ("|".join(_written(row[name], depth + 2) for name in rows[0]) for row in rows)
            return f"[{'|'.join(rows[0])}: {'; '.join(lines)}]"
    if isinstance(value, list):
        return "[" + ",".join(_written(each, depth + 1) for each in value) + "]"
    return "{" + ",".join(f"{key}:{_written(each, depth + 1)}" for key, each in value.items()) + "}"


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """A column for each field, and for each field of an object in it."""
    columns: dict[str, Any] = {}
    for name, value in record.items():
        inner = value.items() if isinstance(value, dict) and value else ()
        columns |= {f"{name}.{key}": each for key, each in inner} or {name: value}
    return columns
