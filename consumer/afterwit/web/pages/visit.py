"""What a section of the page is given, and what it answers with."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from pydantic import BaseModel, Field

from afterwit.learning.window import DAY, HOUR
from afterwit.settings.lessons import ServeSettings
from afterwit.store.database import Store
from afterwit.store.state import StoreState

PAGE_SIZE = 25

_Query = TypeVar("_Query", bound=BaseModel)


@dataclass(frozen=True)
class Visit:
    """One request. `id` is from the path, and `form` is empty unless one was posted."""

    store: Store
    settings: ServeSettings
    id: str
    query: Mapping[str, str]
    form: Mapping[str, str]

    def asked(self, model: type[_Query]) -> _Query:
        """A form sends its empty fields too, and a link may have gathered others on its way."""
        given: dict[str, object] = {
            "since": self.since,
            **{name: each for name, each in self.query.items() if each},
        }
        return model.model_validate(
            {name: each for name, each in given.items() if each and name in model.model_fields}
        )

    @cached_property
    def since(self) -> str | None:
        """Where the chosen `days` begin. They end at the newest turn, which in a file may be old."""
        if not (days := _Days.model_validate({"days": self.query.get("days") or None}).days):
            return None
        with self.store.reading() as db:
            newest = StoreState(db)["newest_turn"] or self.store.now()
        return datetime.fromtimestamp((newest // HOUR + 1) * HOUR - days * DAY, UTC).isoformat()


class _Days(BaseModel):
    days: int | None = Field(ge=1, le=3650)


class Listing(BaseModel):
    agent: str | None = None
    offset: int = Field(0, ge=0, le=10**9)


class Rendering(NamedTuple):
    template: str
    context: dict[str, Any]


class Redirect(NamedTuple):
    address: str
    """From the root of the page, with no slash before it."""
    saved: tuple[str, int] | None = None
    """The id of what was saved, and its revision now."""


def address(section: str, item: str | None = None, /, **query: object) -> str:
    """A parameter that is None or empty is left out."""
    path = section if item is None else f"{section}/{quote(item, safe='', errors='replace')}"
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path
