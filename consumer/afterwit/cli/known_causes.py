"""Lets a command's model start with the causes in a store."""

import logging
from typing import TYPE_CHECKING

from pydantic import Field

from afterwit.critique.judge import Judge
from afterwit.errors import Stop
from afterwit.settings.critique import CritiqueSettings

if TYPE_CHECKING:
    from afterwit.store.database import Store

log = logging.getLogger(__name__)


class CauseOptions(CritiqueSettings):
    db: str | None = Field(
        None,
        min_length=1,
        repr=False,
        description="With --model, reuse this store's issue titles. It saves nothing.",
    )


def add_causes(options: CritiqueSettings, judge: Judge, store: "Store") -> None:
    """Only a model is shown them."""
    if options.model:
        from afterwit.learning.issues.causes import known_causes

        judge.causes.add_all(known_causes(store))


def load_causes(options: CauseOptions, judge: Judge) -> None:
    """For a command that keeps no store of its own."""
    if not (options.db and options.model):
        return
    from afterwit.store.database import Store

    try:
        with Store(options.db, create=False) as store:
            add_causes(options, judge, store)
    except Stop as problem:
        # As in `reflect … | learn`, where the store is yet to be made.
        log.warning("the model starts with no known causes: %s", problem)
