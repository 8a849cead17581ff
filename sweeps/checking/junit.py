"""The results of a check as JUnit XML."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from .cases import CaseResult

JUNIT_MARK = re.compile(rb"\A<\?xml [^>]*>\s*<testsuite name=")


def junit_xml(suite_name: str, results: Sequence[CaseResult]) -> str:
    """A case that failed to run is an error, and one that failed its check is a failure."""
    suite = ElementTree.Element(
        "testsuite",
        name=suite_name,
        tests=str(len(results)),
        errors=str(sum(bool(result.error) for result in results)),
        skipped=str(sum(bool(result.skipped) for result in results)),
        failures=str(sum(bool(result.failures) for result in results)),
    )
    for result in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname=suite_name, name=result.name, time=f"{result.seconds:.3f}"
        )
        if result.skipped:
            ElementTree.SubElement(case, "skipped", message=result.skipped)
        if result.improvements:
            ElementTree.SubElement(case, "system-out").text = "\n".join(result.improvements)
        if result.has_failed:
            text = re.sub(
                r"[\x00-\x08\x0b-\x1f]", "", result.error or "\n".join(result.failures)
            )  # not legal in XML
            ElementTree.SubElement(
                case, "error" if result.error else "failure", message=text.split("\n")[0]
            ).text = text
    return f"<?xml version='1.0' encoding='utf-8'?>\n{ElementTree.tostring(suite, encoding='unicode')}"
