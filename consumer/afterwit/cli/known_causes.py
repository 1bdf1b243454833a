"""Lets a command that keeps no store of its own start with the causes in one."""

import logging

from pydantic import Field

from afterwit.critique.judge import Judge
from afterwit.errors import Stop
from afterwit.settings.critique import CritiqueSettings

log = logging.getLogger(__name__)


class CauseOptions(CritiqueSettings):
    db: str | None = Field(
        None,
        min_length=1,
        repr=False,
        description="A store of known causes, so that the model reuses their titles.",
    )


def load_causes(options: CauseOptions, judge: Judge) -> None:
    if not (options.db and options.model):
        return
    from afterwit.learning.issues.causes import known_causes
    from afterwit.store.database import Store

    try:
        with Store(options.db, create=False) as store:
            judge.causes.add_all(known_causes(store))
    except Stop as problem:
        # As in `reflect … | learn`, where the store is yet to be made.
        log.warning("the model starts with no known causes: %s", problem)
