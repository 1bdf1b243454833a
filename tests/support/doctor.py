"""For tests of set-up faults: what `afterwit doctor --json` found, and things to find."""

import json
import socket
from contextlib import contextmanager

from tests.support.in_process import call


class Report:
    def __init__(self, *flags):
        result = call("doctor", "--json", *flags)
        self.output = result.stdout + result.stderr
        self.findings = [json.loads(line) for line in result.stdout.splitlines()]
        self.problems, self.warnings = self.checks("problem"), self.checks("warning")
        assert result.returncode == (2 if self.problems else 0), self.output
        assert "Traceback" not in self.output
        assert all(each["fix"] for each in self.findings if each["status"] in ("problem", "warning"))

    def checks(self, status):
        return {finding["check"] for finding in self.findings if finding["status"] == status}

    def says(self, check, status):
        """The messages and fixes of that check's findings with that status."""
        found = [each for each in self.findings if (each["check"], each["status"]) == (check, status)]
        assert found, self.output
        return " ".join(f"{each['message']} {each['fix'] or ''}" for each in found)


def turn(trace_id, **fields):
    """A whole turn with one failure."""
    events = [
        {"operation": "request_received", "text": "Where is my refund?"},
        {"operation": "tool_call_failed", "tool": "search", "error": "timed out"},
        {"operation": "reply_ready", "text": "I could not find it."},
    ]
    return [{"trace_id": trace_id, "step": step} | event | fields for step, event in enumerate(events, 1)]


@contextmanager
def closed_port():
    """An address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
