"""Draws the page's charts as inline SVG, which its style sheet colours."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import pygal
from markupsafe import Markup

from afterwit.contracts.issues import Issue, IssueChange, PolicyDetail, ReleaseRate
from afterwit.contracts.lessons import Change, TrendPoint
from afterwit.learning.window import HOUR
from afterwit.web.wording import moment

_MARKED = {"approved": "Approved", "retired": "Retired", "resolved": "Resolved"}
_MOST_MARKS = 6
_MOST_BARS = 60
_HOURS_A_BAR = (1, 2, 3, 6, 12, 24)
_PIXELS_A_LABEL = 150
_PIXELS_A_LETTER = 6
_BARE: dict[str, Any] = {"css": [], "js": [], "show_legend": False, "disable_xml_declaration": True}


class Mark(NamedTuple):
    """A line on a trend. `kind` is 0 for a release, and 1 for a decision."""

    at: datetime
    label: str
    kind: int


def policy_marks(policy: PolicyDetail | None) -> list[Mark]:
    return [Mark(at, "Policy changed", 1) for at in policy.changes[-_MOST_MARKS:]] if policy else []


class Trend(NamedTuple):
    svg: Markup
    hours_a_bar: int


def marks_of(releases: Sequence[ReleaseRate], *histories: Sequence[Change | IssueChange]) -> list[Mark]:
    marks = [Mark(each.first_seen, f"Release {each.version}", 0) for each in releases[1:]][-_MOST_MARKS:]
    changes = (change for history in histories for change in history if change.action in _MARKED)
    marks += sorted(Mark(change.at, _MARKED[change.action], 1) for change in changes)[-_MOST_MARKS:]
    return sorted(marks)


def sparkline(issue: Issue) -> Markup:
    """A period with no such turn has a thin line, an unexamined one is grey, and a silent one is blank.

    Not by pygal, which would take longer for a list's lines than all the rest of its page.
    """
    top, bars = max(1, *issue.trend), []
    for at, count in enumerate(issue.trend):
        if at not in issue.trend_silent:
            kind = "unknown" if at in issue.trend_unknown else "seen" if count else "clean"
            height = {"unknown": 32, "clean": 1}.get(kind) or max(3, round(32 * count / top))
            bars.append(f'<rect class="{kind}" x="{at * 5}" y="{32 - height}" width="4" height="{height}"/>')
    return Markup(f'<svg viewBox="0 0 {5 * len(issue.trend)} 32" aria-hidden="true">{"".join(bars)}</svg>')


def trend(hours: Sequence[TrendPoint], marks: Sequence[Mark], width: int) -> Trend:
    """Turns over time. The axis reaches every mark, so that each stands at its own time."""
    times = [point.hour.timestamp() / HOUR for point in hours] + [
        each.at.timestamp() / HOUR for each in marks
    ]
    least = (max(times) - min(times) + 1) / _MOST_BARS
    size = next((each for each in _HOURS_A_BAR if each >= least), 24 * math.ceil(least / 24))
    end = (int(max(times)) // size + 1) * size
    start = min(int(min(times)) // size * size, end - 12 * size)
    bars: Counter[int] = Counter()
    for point in hours:
        bars[int(point.hour.timestamp() / HOUR) // size * size] += (
            point.seen if point.estimated is None else round(point.estimated)
        )
    top = 2 * math.ceil(max(1, *bars.values()) / 2)
    chart = pygal.Histogram(
        **_BARE,
        width=width,
        height=180,
        margin=6,
        margin_top=20,
        xrange=(0, end - start),
        range=(0, top),
        truncate_label=-1,
    )
    chart.y_labels = [0, top // 2, top]
    step = size * math.ceil((end - start) / size / (width // _PIXELS_A_LABEL + 0.5))
    chart.x_labels = [
        {"value": hour - start, "label": _label(hour, size)}
        for hour in range(start + step // size // 3 * size, end - step // 4, step)
    ]
    gap, half_line = size / 12, (end - start) / width
    chart.add(
        "",
        [
            {
                "value": (seen, at - start + gap, at - start + size - gap),
                "label": f"{_label(at, size)}: {seen}",
            }
            for at, seen in sorted(bars.items())
        ],
    )
    for kind in 0, 1:
        lines = [(each.at.timestamp() / HOUR - start, each.label) for each in marks if each.kind == kind]
        chart.add(
            "", [{"value": (top, at - half_line, at + half_line), "label": label} for at, label in lines]
        )
    chart.add_xml_filter(partial(_name_marks, width=width))
    return Trend(_inline(chart), size)


def _name_marks(svg: Any, width: int) -> Any:
    """Writes each mark's label above its line, where there is room. The legend has them all."""
    bars = [
        bar for kind in (1, 2) for bar in svg.findall(f".//g[@class='series serie-{kind} color-{kind}']/g/g")
    ]
    free_from = 0.0
    for bar in sorted(bars, key=lambda bar: float(bar.find("rect").get("x"))):
        x, label = float(bar.find("rect").get("x")), bar.find("desc").text
        length = len(label) * _PIXELS_A_LETTER
        if (start := min(max(0, x - length / 2), width - 40 - length)) >= free_from:
            bar.append(text := bar.makeelement("text", {"x": f"{start:.1f}", "y": "-3"}))
            text.text, free_from = label, start + length + _PIXELS_A_LETTER
    return svg


def _label(hour: int, hours_a_bar: int) -> str:
    time = moment(datetime.fromtimestamp(hour * HOUR, UTC))
    return time if hours_a_bar < 24 else time.partition(",")[0]


def _inline(chart: Any) -> Markup:
    chart.add_xml_filter(_shapes_only)
    return Markup(chart.render(is_unicode=True))


def _shapes_only(svg: Any) -> Any:
    """Drops pygal's script and styles, which the page's policy forbids. A label becomes a tooltip."""
    for parent in list(svg.iter()):
        for child in list(parent):
            if (child.tag, child.get("class")) == ("desc", "label"):
                child.tag = "title"
            elif child.tag not in ("g", "rect", "path", "text") or child.get("style"):
                parent.remove(child)
    del svg.attrib["id"]
    svg.set("aria-hidden", "true")
    return svg
