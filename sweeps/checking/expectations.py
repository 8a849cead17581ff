"""What a case expects of its metrics, the recorded baselines among that, and whether it got it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from ..core.durability import write_json
from ..core.errors import InputError, Problem, suggest
from ..core.validation import Section, validate
from ..scheduling.gpus import local_gpus

BASELINE = "baseline"
_KINDS = ("equals", "at_least", "at_most")
BASELINES_MARK = re.compile(rb"{")
"""Enough, since the whole file is validated when it is read."""
_FORM = pydantic.TypeAdapter(dict[str, dict[str, dict[str, float]]])


def _number_or_name(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("it should be a number, the name of a case, or `baseline`")
    return value


def _share(value: Any) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *%", str(value))):
        raise ValueError("it should be a percentage, such as 5%")
    return float(match[1]) / 100


Reference = Annotated[float | str | None, pydantic.PlainValidator(_number_or_name)]


@dataclass(frozen=True)
class Finding:
    kind: Literal["failure", "improvement"]
    text: str


class Expectation(Section):
    equals: Reference = None
    """A number, the name of another case, or `baseline`."""
    at_least: Reference = None
    """For a metric where higher is better."""
    at_most: Reference = None
    """For a metric where lower is better."""
    tolerance: Annotated[float, pydantic.Field(ge=0)] = 0
    """The absolute difference that passes."""
    within: Annotated[float, pydantic.PlainValidator(_share)] = 0
    """The difference that passes, as a percentage of what is compared with."""

    @property
    def reference(self) -> float | str:
        return next((given for given in (self.equals, self.at_least, self.at_most) if given is not None), 0)

    @property
    def other_case(self) -> str | None:
        return self.reference if isinstance(self.reference, str) and self.reference != BASELINE else None

    def judge(self, metric: str, value: float, wanted: float) -> Finding | None:
        slack, gap = self.tolerance + self.within * abs(wanted), value - wanted
        if abs(gap) <= slack:
            return None
        source = (
            f" of {'the ' * (not self.other_case)}{self.reference}" if isinstance(self.reference, str) else ""
        )
        if self.equals is not None:
            return Finding(
                "failure", f"{metric} is {value:.9g}, more than {slack:g} from the {wanted:.9g}{source}"
            )
        distance = f"{abs(gap / wanted):.1%}" if wanted else f"{abs(gap):g}"
        text = (
            f"{metric} is {value:.9g}, {distance} {'above' if gap > 0 else 'below'} the {wanted:.9g}{source}"
        )
        return Finding("improvement" if (gap > 0) == (self.at_least is not None) else "failure", text)


def read_expectations(case: str, cases: Mapping[str, Any]) -> tuple[dict[str, Expectation], list[Problem]]:
    """The case's expectations by metric, and what is wrong with them."""
    key, written = ("cases", case, "expect"), cases[case].get("expect") or {}
    if not isinstance(written, dict) or not all(isinstance(rule, dict) for rule in written.values()):
        fix = "Write it like `expect: {loss: {equals: other_case, tolerance: 1e-5}}`."
        return {}, [Problem(f"cases.{case}.expect is not a mapping from metrics to expectations", fix, key)]
    expectations, problems = {}, []
    for metric, rule in written.items():
        expectations[metric], found = validate(Expectation, rule, {}, (*key, metric))
        problems += found
        if not found and sum(kind in rule for kind in _KINDS) != 1:
            cause = f"the expectation of {metric} needs exactly one of {', '.join(_KINDS)}"
            problems.append(
                Problem(cause, "Write it like `{at_least: baseline, within: 5%}`.", (*key, metric))
            )
        others = [name for name in cases if name != case]
        if (other := expectations[metric].other_case) and other not in others:
            fix = suggest(other, [*others, BASELINE])
            problems.append(Problem(f"there is no other case `{other}`", fix, (*key, metric)))
    return expectations, problems


def findings(
    expectations: Mapping[str, Expectation],
    own: Mapping[str, float],
    cases: Mapping[str, Mapping[str, float]],
    baselines: Mapping[str, float],
) -> list[Finding]:
    """A metric that either side lacks fails."""
    found = []
    for metric, expected in expectations.items():
        reference, other = expected.reference, expected.other_case
        wanted = (
            (cases.get(other, {}) if other else baselines).get(metric)
            if isinstance(reference, str)
            else reference
        )
        if metric not in own:
            found.append(Finding("failure", f"{metric} was not reported"))
        elif wanted is None and other:
            found.append(Finding("failure", f"the case {other} has no {metric} to compare with"))
        elif wanted is None:
            found.append(
                Finding("failure", f"{metric} has no baseline yet: record one with --update-baselines")
            )
        elif finding := expected.judge(metric, own[metric], wanted):
            found.append(finding)
    return found


def default_environment(device: str) -> str:
    gpus = local_gpus() if device == "gpu" else []
    return gpus[0][0] if gpus else device


class Baselines:
    """The recorded values that cases are held to, by environment, case and metric."""

    def __init__(self, path: Path, environment: str) -> None:
        self.path, self.environment = path, environment
        try:
            self._all = _FORM.validate_python(json.loads(path.read_bytes())) if path.exists() else {}
        except (OSError, ValueError) as error:
            cause = f"{path} is not a file of baselines: {str(error).splitlines()[0]}"
            raise InputError(
                Problem(cause, "It should be JSON, as {environment: {case: {metric: 1.0}}}.")
            ) from None

    def of(self, case: str) -> Mapping[str, float]:
        return self._all.get(self.environment, {}).get(case, {})

    def update(self, case: str, values: Mapping[str, float]) -> None:
        if values:
            self._all.setdefault(self.environment, {}).setdefault(case, {}).update(values)
            write_json(self.path, self._all)
