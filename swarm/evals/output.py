"""A report as text for a terminal, as JSON, and as JUnit XML for CI."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..base.text import printable, well_formed
from ..prices import dollars
from .results import Comparison, Report
from .statistics import percent

# CI shows a skipped test as green, and an inconclusive case is not a pass.
_TAGS = {"fail": "failure", "error": "error", "inconclusive": "error"}


def to_json(report: Report) -> str:
    return well_formed(json.dumps(report.model_dump(), ensure_ascii=False, indent=1)) + "\n"


def to_junit(report: Report) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=report.suite, time=f"{report.seconds:.3f}")
    for case in report.cases:
        seconds = sum(attempt.seconds for attempt in case.attempts)
        test = SubElement(suite, "testcase", classname=report.suite, name=case.name, time=f"{seconds:.3f}")
        if case.status != "pass":
            problem = SubElement(test, _TAGS[case.status], type=case.status, message=case.problems[0])
            passes = f"{case.tally[0]} of {len(case.attempts)} attempts passed."
            problem.text = "\n".join([case.source, passes, *case.problems])
    if report.interrupted:
        test = SubElement(suite, "testcase", classname=report.suite, name="the whole suite")
        SubElement(test, "error", type="interrupted", message="The eval was interrupted.")
    counts = Counter(problem.tag for test in suite for problem in test)
    suite.attrib |= {
        "tests": str(len(suite)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
    }
    indent(root)
    xml = printable(tostring(root, encoding="unicode"))  # XML cannot hold control characters, even escaped.
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + re.sub("[\ufffe\uffff]", "\ufffd", xml) + "\n"


def describe(report: Report) -> str:
    parts = [_misses(report), _confusion(report), _comparison(report.comparison), _totals(report)]
    return printable("\n\n".join(filter(None, map("\n".join, parts))))


def _misses(report: Report) -> Iterator[str]:
    for case in report.cases:
        if case.status != "pass":
            passes, judged = case.tally
            rate = f", {passes} of {judged} passed ({_span(case.interval)})" if judged > 1 else ""
            yield f"{case.status.upper()} {case.name}  [{case.source}{rate}]"
            yield from ("    " + problem.replace("\n", "\n    ") for problem in case.problems)


def _confusion(report: Report) -> Iterator[str]:
    if rows := report.summary.confusion:
        columns = sorted({*rows, *(agent for row in rows.values() for agent in row)})
        corner = "expected \\ reached"
        width = max(map(len, [corner, *rows]))
        yield "  ".join([corner.ljust(width), *columns])
        for expected, row in rows.items():
            counts = (str(row.get(agent, ".")).rjust(len(agent)) for agent in columns)
            yield "  ".join([expected.ljust(width), *counts])


def _comparison(comparison: Comparison | None) -> Iterator[str]:
    if comparison is None:
        return
    if comparison.before is None:
        yield "Baseline: no case could be compared."
        return
    rates = f"{percent(comparison.before)} then, {percent(comparison.after)} now"
    yield f"Baseline: {comparison.verdict} ({rates}, p = {comparison.p_value:.2g})"
    for change in comparison.changes:
        before, after = ("{}/{}".format(*tally) for tally in (change.before, change.after))
        verdict = "" if change.verdict == "noise" else f"  [{change.verdict}]"
        yield f"    {before} -> {after}  {change.name}{verdict}"
    if comparison.verdict == "noise":
        yield "    Chance could explain this. More repeats would tell."
    if comparison.undecided:
        yield f"    Undecided now, so a regression cannot be ruled out: {len(comparison.undecided)}"
    if comparison.unmatched:
        yield f"    Not compared in all: {len(comparison.unmatched)}"


def _totals(report: Report) -> Iterator[str]:
    summary = report.summary
    counts = summary.counts
    yield (
        f"{counts['pass']} passed, {counts['fail']} failed, {counts['inconclusive']} inconclusive, "
        f"{counts['error']} with errors, of {report.planned}"
    )
    if summary.pass_rate is not None:
        of = " of those decided" if counts["inconclusive"] or counts["error"] else ""
        yield f"Pass rate {percent(summary.pass_rate)}{of} (95% interval {_span(summary.interval)})"
    if summary.promised_transfers or summary.bounces:
        yield f"Transfers promised and not made: {summary.promised_transfers}; bounces: {summary.bounces}"
    cost = "" if summary.cost is None else f" ({dollars(summary.cost)})"
    yield (
        f"{summary.tokens:,} tokens{cost}; {summary.median_seconds:.2f} s median, "
        f"{summary.p95_seconds:.2f} s at the 95th percentile; {report.seconds:.1f} s in all"
    )
    verdict = "Passed" if report.passed else "Not passed"
    yield f"{'Interrupted' if report.interrupted else verdict} (threshold {report.threshold * 100:g}%)"


def _span(interval: tuple[float, float] | None) -> str:
    return "{:.0%} to {:.0%}".format(*interval) if interval else ""
