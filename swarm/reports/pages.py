"""Self-contained HTML pages. They hold no script, and their policy lets none run and nothing load."""

from __future__ import annotations

import json
from functools import cache
from typing import TYPE_CHECKING, Any

from ..base.text import printable
from ..prices import dollars
from .timeline import Message, Timeline, duration

if TYPE_CHECKING:
    from jinja2 import Environment

    from ..evals.results import Report


def timeline_html(timeline: Timeline) -> str:
    return _render("timeline.html", timeline=timeline)


def eval_html(report: Report) -> str:
    return _render("eval.html", report=report, summary=report.summary)


def _render(template: str, **values: Any) -> str:
    pieces = _environment().get_template(template).generate(values)
    # The garbage collector would walk every `Markup` that waits to be joined. It ignores a plain `str`.
    return printable("".join(map(str, pieces)))


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from ..evals.statistics import percent

    environment = Environment(
        loader=PackageLoader("swarm.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": duration,
        "timeline": Timeline.of_record,
        "percent": percent,
        "dollars": dollars,
        "thousands": "{:,}".format,
        "shown": lambda value: (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        ),
    }
    environment.tests["message"] = lambda block: isinstance(block, Message)
    return environment
