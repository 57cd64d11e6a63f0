"""A report for machines: JSON, and JUnit XML for CI."""

import json
import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..base.text import printable, well_formed
from .results import Report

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
