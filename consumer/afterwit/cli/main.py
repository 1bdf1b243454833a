"""Finds the command and runs it. Imports are lazy, so that `--help` is quick."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from afterwit.errors import Retry, Stop

if TYPE_CHECKING:
    from afterwit.cli.command import Command

COMMANDS = {
    "demo": "Watch it work on a simulated fleet.",
    "view": "Show your traces, and what went wrong, on a web page.",
    "reflect": "Print what went wrong in each turn of your trace files.",
    "learn": "Group what went wrong into issues and lessons.",
    "issues": "See what keeps going wrong, and whether a fix worked.",
    "lessons": "Review advice for an agent's prompt, and see if it helps.",
    "report": "Say how the week went, or whether a release is better.",
    "turns": "Find turns by their words or ids, and export them.",
    "policies": "Try your rules on past traces, or have a model draft them.",
    "serve": "Serve the web page, the API and agents' lessons.",
    "mcp": "Let a coding assistant read issues, reports and turns.",
    "doctor": "Check Kafka and the model, and say what to fix.",
    "run": "Read traces from Kafka, and publish each turn's reflection.",
    "bridge": "Receive OpenTelemetry, and pass it to Kafka for `run`.",
    "send": "Send trace files to Kafka for `run`.",
    "replay": "Judge past turns from Kafka again.",
    "explain": "Show a reflection beside the events that it rests on.",
    "diff": "Compare two sets of reflections.",
    "calibrate": "Learn from feedback which turns to read first.",
    "forget": "Erase a user, a conversation or a trace from the store.",
    "copy": "Copy a store, as from SQLite to PostgreSQL.",
}
_VARIABLES = (
    'Unless it says "Flag only", each flag has an environment variable: --api-base is AFTERWIT_API_BASE.'
)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        if words and words[0] in COMMANDS:
            return _run(words[0], words[1:], owns_process=argv is None)
        return _overview(words)
    except (Stop, Retry) as error:
        print(f"afterwit: {error}", file=sys.stderr)
        return 2 if isinstance(error, Stop) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has what it wanted, as with `| head`. Keep the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def commands_under(name: str) -> Iterator[tuple[str, "Command"]]:
    """Each subcommand with its name, or the command itself with none. Modules load as they are reached."""
    package = importlib.import_module(f"afterwit.cli.{name}")
    for part in getattr(package, "MODULES", [""]):
        module = importlib.import_module(f".{part}", package.__name__) if part else package
        yield from (getattr(module, "SUBCOMMANDS", None) or {"": module.COMMAND}).items()


def _overview(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="afterwit",
        description="Reads your AI agents' traces, and says what keeps going wrong, what to change, "
        "and whether the change worked. Start with `afterwit view traces/`.",
        epilog=_VARIABLES,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if parser.parse_args(words).version:
        from importlib.metadata import version

        print(f"afterwit {version('afterwit')}")
        return 0
    parser.print_help(sys.stderr)
    return 2


def _chosen(name: str, words: list[str]) -> tuple[str, "Command", list[str]]:
    """The command's full name, the command, and the words that are left for it."""
    import inspect

    parser = argparse.ArgumentParser(prog=f"afterwit {name}", description=COMMANDS[name])
    chooser = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for subname, command in commands_under(name):
        if not subname:
            return name, command, words
        if [subname] == words[:1]:
            return f"{name} {subname}", command, words[1:]
        chooser.add_parser(subname, help=inspect.cleandoc(command.options.__doc__ or "").splitlines()[0])
    parser.parse_args(words[:1])  # It prints the help, or says what is wrong.
    raise Stop(f"name one of the commands that `afterwit {name} --help` lists")


def _run(name: str, words: list[str], owns_process: bool) -> int:
    if owns_process:
        gc.disable()
        # Or pydantic would search every installed package for them, and show them the traces.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    import asyncio
    import inspect

    from afterwit.cli.command import add_arguments, load_options

    name, command, words = _chosen(name, words)
    if owns_process:
        _prepare_memory()
    parser = argparse.ArgumentParser(
        prog=f"afterwit {name}",
        usage="%(prog)s [flags] " + _positionals(command.options),
        description=command.options.__doc__,
        epilog=_VARIABLES,
        allow_abbrev=False,
    )
    add_arguments(parser, command.options)
    options = load_options(command.options, parser.parse_intermixed_args(words), os.environ)
    result = command.run(options)
    code: int = asyncio.run(result) if inspect.iscoroutine(result) else result
    return code


def _prepare_memory() -> None:
    # Modules live as long as the process, so collections need never search them for garbage.
    gc.freeze()
    # A batch makes thousands of objects and frees them again: frequent collections only rescan them.
    gc.set_threshold(50_000)
    gc.enable()
    # Once glibc has freed a block this large, it reuses smaller ones, where it would map each one anew.
    bytes(16 << 20)


def _positionals(options: type) -> str:
    from afterwit.cli.command import positional_of

    return " ".join(
        mark.metavar if field.is_required() else f"[{mark.metavar}]"
        for field in options.model_fields.values()  # type: ignore[attr-defined]
        if (mark := positional_of(field))
    )
