"""Runs a command inside the test's process, which spares it an interpreter's start."""

import gc
import io
import logging
import os
import signal
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

from afterwit.cli.main import main
from tests.support.processes import environment


def call(*words):
    """As `processes.afterwit`. Puts back the log and signal handlers that commands replace."""
    words = list(map(str, words))
    output, errors = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    on_sigterm = signal.getsignal(signal.SIGTERM)
    levels = {name: logging.getLogger(name).level for name in ("", "afterwit", "aiokafka")}
    gc.freeze()
    try:
        with (
            mock.patch.dict(os.environ, environment(), clear=True),
            mock.patch.object(logging.root, "handlers", []),
            redirect_stdout(output),
            redirect_stderr(errors),
        ):
            code = main(words)
            gc.collect()  # As an exit would, so that what finalizers log is this command's output.
    finally:
        gc.unfreeze()
        signal.signal(signal.SIGTERM, on_sigterm)
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)
    output.seek(0)
    return subprocess.CompletedProcess(words, code, output.read(), errors.getvalue())
