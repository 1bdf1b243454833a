"""`afterwit bridge`"""

from afterwit.cli.command import Command
from afterwit.cli.logs import configure_logs
from afterwit.cli.signals import until_signalled
from afterwit.settings.base import LogSettings
from afterwit.settings.consumer import BridgeSettings
from afterwit.settings.redaction import RedactionSettings
from afterwit.text.redaction import Redactor


class Options(LogSettings, RedactionSettings, BridgeSettings):
    """Pass OpenTelemetry from --listen or --source on to --topic, keyed by trace as `run` needs it."""


async def run(options: Options) -> int:
    from afterwit.runtime.bridge import bridge

    configure_logs(options)
    redactor = Redactor(options.redact)
    await until_signalled(lambda stopping: bridge(options, redactor, stopping), options.shutdown_timeout + 10)
    return 0


COMMAND = Command(Options, run)
