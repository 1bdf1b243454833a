"""The routes of turns."""

import asyncio

from aiohttp import web

from afterwit.contracts.turns import TurnDetail, TurnPage, TurnQuery
from afterwit.learning.turns.catalog import turn_detail, turn_page
from afterwit.store.database import Store


class TurnsApi:
    """Each method answers one route, with a value for the server to send as JSON."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def page(self, request: web.Request) -> TurnPage:
        # A form sends its empty fields too.
        query = TurnQuery.model_validate({name: value for name, value in request.query.items() if value})
        return await asyncio.to_thread(turn_page, self._store, query)

    async def detail(self, request: web.Request) -> TurnDetail:
        return await asyncio.to_thread(turn_detail, self._store, request.match_info["id"])
