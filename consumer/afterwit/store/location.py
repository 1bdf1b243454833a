"""Where a store is, and how to connect to it: a SQLite file, or a PostgreSQL database."""

import re
import sqlite3
from pathlib import Path
from urllib.parse import quote, unquote

from sqlalchemy import URL, Engine, create_engine, event

from afterwit.errors import Stop

BUSY_SECONDS = 30
MOST_LOG_BYTES = 128 * 2**20

# A URL, or libpq's `keyword=value` pairs.
_NO_PATH = re.compile(r"\s*([\w+:]+://|\w+\s*=)")
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:/@]*:)(?P<password>[^@?]*)@)?")
# Parameters hold trace text, which must not reach a log through an error.
_ENGINE = {"hide_parameters": True, "pool_size": 10, "pool_use_lifo": True}
# So that a server that vanishes without a word is noticed. `--db` may set others.
_POSTGRESQL_DEFAULTS = {
    "application_name": "afterwit",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}


class Location:
    """`str()` gives a name with no password in it. `file` is None for PostgreSQL."""

    def __init__(self, given: Path | str) -> None:
        is_server = isinstance(given, str) and _NO_PATH.match(given)
        self._parameters = _libpq_parameters(str(given).strip()) if is_server else {}
        self.file = None if is_server else Path(given)

    def __str__(self) -> str:
        if self.file:
            return str(self.file)
        user, host, port, name = (self._parameters.get(key, "") for key in ("user", "host", "port", "dbname"))
        return f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{name}"

    def engine(self) -> Engine:
        if self.file:
            url = URL.create("sqlite", database=str(self.file.absolute()))
            engine = create_engine(url, connect_args={"timeout": BUSY_SECONDS}, **_ENGINE)
            event.listen(engine, "connect", _set_up_sqlite)
            return engine
        # Of several hosts, only the primary will do.
        has_several = "," in self._parameters.get("host", "") + self._parameters.get("hostaddr", "")
        defaults = _POSTGRESQL_DEFAULTS | ({"target_session_attrs": "read-write"} if has_several else {})
        # A prepared statement would keep the plan that it got while its table was nearly empty.
        arguments = {**defaults, **self._parameters, "prepare_threshold": None}
        return create_engine("postgresql+psycopg://", pool_pre_ping=True, connect_args=arguments, **_ENGINE)


def address_of(given: Path | str) -> str:
    """A store's name for `--db` in any folder. It has no password."""
    location = Location(given)
    return str(location.file.absolute() if location.file else location)


def _libpq_parameters(given: str) -> dict[str, str]:
    """No message repeats `given`: where it is malformed, any part may be the password."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    if url := _URL.match(given):
        # People leave the / and % of a password as they are, which libpq would misread.
        login = f"{url['user']}{quote(unquote(url['password']), safe='')}@" if url["user"] else ""
        given = f"postgresql://{login}{given[url.end() :]}"
    malformed = Stop(
        "--db takes the path of a SQLite file, postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or libpq's "
        "'host=… dbname=…'. In a URL's password, write @ as %40; before a file name with = in it, write ./"
    )
    try:
        parameters = {name: str(value) for name, value in conninfo_to_dict(given).items()}
    except ProgrammingError:
        raise malformed from None
    if "@" in parameters.get("host", "") + parameters.get("dbname", ""):
        raise malformed
    if not re.fullmatch(r"[\d,]*", parameters.get("port", "")):
        raise malformed
    return parameters


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # The store begins its own transactions: the driver's would not cover reads or changes of the schema.
    connection.isolation_level = None
    # In pages of 4 kB. A batch changes pages all over its indexes, and the next changes many of them again.
    connection.execute("PRAGMA cache_size = 4000")
    connection.execute("PRAGMA temp_store = MEMORY")
    connection.execute("PRAGMA wal_autocheckpoint = 25000")
    connection.execute(f"PRAGMA journal_size_limit = {MOST_LOG_BYTES}")
