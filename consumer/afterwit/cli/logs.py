"""Structured logs on standard error."""

import functools
import json
import logging
import sys
from datetime import UTC, datetime

from afterwit.cli.terminal import one_line
from afterwit.settings.base import LogSettings
from afterwit.text.redaction import Redactor

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, redactor: Redactor) -> None:
        super().__init__()
        self._as_json = as_json
        self._redactor = redactor

    def format(self, record: logging.LogRecord) -> str:
        message = self._redactor.clip(record.getMessage(), 2000)
        extra = vars(record) if record.name.startswith("afterwit") else {}
        fields = {name: value for name, value in extra.items() if name not in _STANDARD}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        fields = self._redactor.value(fields)
        time = datetime.fromtimestamp(record.created, UTC)
        level = record.levelname.lower()
        if self._as_json:
            head = {"time": time.isoformat(timespec="milliseconds"), "level": level, "message": message}
            return json.dumps(head | {"logger": record.name} | fields, default=str)
        details = "".join(f" {name}={value}" for name, value in fields.items())
        return one_line(f"{time:%H:%M:%S} {level} {message}{details}", 4000)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A Kafka client that we drop leaves futures behind, which asyncio reports after we have."""
    error = record.exc_info[1] if record.exc_info else None
    return not (type(error).__module__.startswith("aiokafka") or "/aiokafka/" in record.getMessage())


def _without_a_traceback_for_junk(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for each connection that speaks another protocol."""
    if record.exc_info and type(record.exc_info[1]).__module__ == "aiohttp.http_exceptions":
        _advise_of_a_wrong_port()
        return False
    return True


@functools.cache
def _advise_of_a_wrong_port() -> None:
    logging.getLogger(__name__).warning(
        "a client sent something other than HTTP/1.1 to a port for that. If it is an OTLP exporter, "
        "point it at the port of --listen or --listen-grpc, usually 4318 or 4317"
    )


def configure_logs(settings: LogSettings) -> None:
    """Every line is redacted, with the user's own patterns too where the command takes any."""
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json, Redactor(getattr(settings, "redact", ()))))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("asyncio").addFilter(_is_worth_logging)
    logging.getLogger("aiohttp.server").addFilter(_without_a_traceback_for_junk)
    logging.getLogger("afterwit").setLevel(settings.log_level.upper())
    # aiokafka logs every retry as an error; what matters reaches the log through our own messages.
    logging.getLogger("aiokafka").setLevel(
        logging.INFO if settings.log_level == "debug" else logging.CRITICAL
    )
