"""The queries that deploy/ ships, and the series and labels that each relies on."""

import json
import re
from dataclasses import dataclass

import yaml

from tests.support.data import ROOT

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
ALERTS = [
    rule
    for group in yaml.safe_load((ROOT / "deploy/prometheus/alerts.yaml").read_text())["groups"]
    for rule in group["rules"]
]

_GROUPING = re.compile(r"\b(?:by|on) \(([^)]*)\)")
_NO_METRIC = re.compile(rf"{_GROUPING.pattern}|\[\w+\]|\boffset \w+|\b(?:and|or|unless)\b")
_SELECTOR = re.compile(r"\b([a-zA-Z_]\w*)\b(\{[^}]*\})?(?!\s*\()")
_SHOWN_LABEL = re.compile(r"(?:\{\{|labels\.)(\w+)")


@dataclass(frozen=True)
class Query:
    """`shown` is the legend or the summary, which may name labels."""

    owner: str
    text: str
    shown: str

    @property
    def selectors(self):
        """Every name that is no function or keyword, so that a misspelt metric is among them."""
        return {found[0] for found in _SELECTOR.finditer(_NO_METRIC.sub("", self.text))}

    @property
    def labels(self):
        grouped = {label for labels in _GROUPING.findall(self.text) for label in labels.split(", ") if label}
        return grouped | set(_SHOWN_LABEL.findall(self.shown))


ALERT_QUERIES = [Query(rule["alert"], rule["expr"], rule["annotations"]["summary"]) for rule in ALERTS]
DASHBOARD_QUERIES = [
    Query(
        f"{panel['title']} {target['refId']}",
        target["expr"].replace("$__rate_interval", "5m").replace("$__range", "5m"),
        target["legendFormat"] + panel["fieldConfig"]["defaults"].get("displayName", ""),
    )
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
]
