"""A Weights & Biases sweep file as the keys of one of ours.

The script gets its values as under W&B's agent: as flags, and in `wandb.config`, through the file that
`WANDB_SWEEP_PARAM_PATH` names.
"""

import json
import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Key, Problem, dotted
from ..core.template import as_argument
from ..file.reading import read_file
from ..own.search_spaces import MAX_LENGTH, AxisError, axis_of
from ..scripts.job import GIVEN
from ..scripts.logs.names import metric_name
from .shell import Remarks, quoted

SUFFIXES = (".yaml", ".yml", ".json")

_SAMPLERS = {"grid": "grid", "random": "random", "bayes": "tpe"}
_MODES = {"minimize": "min", "maximize": "max"}
_VARIABLES = {"project": "WANDB_PROJECT", "entity": "WANDB_ENTITY"}
_KNOWN = {"program", "command", "method", "metric", "parameters", "run_cap", "early_terminate", *_VARIABLES}
_ONLY_SHOWN = {"name", "description"}
_USUAL_TRIALS = 20
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_PREFIXES = {"args": "--", "args_no_hyphens": "", "args_append_hydra": "+", "args_override_hydra": "++"}


class BadCommand(ValueError):
    """The file's `command` cannot be imported. Its text is the cause."""


@dataclass(frozen=True)
class Parameter:
    """One of W&B's parameters, with the values that it takes."""

    name: str
    """In our file, where it must be able to stand in an expression."""
    values: list[Any]
    """Empty for a range of numbers."""


Parameters = Mapping[str, "Parameter | Parameters"]
"""By W&B's names."""


def _expanded(chunk: str, program: str, parameters: Parameters) -> Iterator[str]:
    macro = match[1] if (match := re.fullmatch(r"\$\{(\w+)\}", chunk)) else None
    if macro is None:
        yield re.sub(r"\$\$\{envvar:(\w+)\}", r"${env.\1}", _literal(chunk))
    elif macro == "interpreter":
        yield "python"
    elif macro == "program":
        if not program:
            raise BadCommand("`program` is missing")
        yield _literal(program)
    elif macro == "args_json":
        yield _spelt(parameters, json.dumps)
    elif macro in (*_PREFIXES, "args_no_equals", "args_no_boolean_flags"):
        for name, one in parameters.items():
            yield from _flag(macro, _literal(name), one)
    elif macro != "env":
        raise BadCommand(f"`{chunk}` cannot be imported")


def _flag(macro: str, name: str, one: Parameter | Parameters) -> list[str]:
    if macro == "args_no_boolean_flags" and isinstance(one, Parameter):
        kinds = {isinstance(value, bool) for value in one.values}
        if kinds == {True}:
            return [f"${{{one.name}:+--{name}}}"]
        if True in kinds:
            raise BadCommand(f"`{name}` is a switch for some values only")
    value = _spelt(one, str if isinstance(one, Parameter) else repr)
    if macro == "args_no_equals":
        return [f"--{name}", value]
    return [f"{_PREFIXES.get(macro, '--')}{name}={value}"]


def _spelt(one: Parameter | Parameters, spell: Callable[[Any], str]) -> str:
    """A template that gives what `spell` would.

    >>> _spelt(Parameter("bias", [True, 0.5]), str)
    "${'True' if bias == true else bias}"
    """
    if not isinstance(one, Parameter):
        items = (f"{_literal(spell(name))}: {_spelt(item, spell)}" for name, item in one.items())
        return f"{{{', '.join(items)}}}"
    own = [
        value
        for value in one.values
        if isinstance(value, list) or not (isinstance(value, float) or spell(value) == as_argument(value))
    ]
    if len(one.values) == 1 and isinstance(one.values[0], dict):  # no expression has braces
        return _literal(spell(one.values[0]))
    name = one.name
    cases = "".join(f"{spell(v)!r} if {name} == {json.dumps(v, ensure_ascii=False)} else " for v in own)
    if len(cases + name) > MAX_LENGTH or re.search(r"[{}]|:\+", cases):
        raise BadCommand(f"the values of `{name}` cannot be passed as W&B would pass them")
    return f"${{{cases}{name}}}"


def _literal(text: str) -> str:
    return text.replace("$", "$$")


class WandbFile:
    """Reads a W&B sweep file. It and its methods raise InputError."""

    def __init__(self, path: Path) -> None:
        self._document = read_file(path, str(path))
        self._tree, self.remarks = self._document.tree, Remarks()
        self._params: dict[str, Any] = {}
        self._space: dict[str, Any] = {}
        if self._document.problems:
            raise InputError(*self._document.placed(self._document.problems))

    def _refusal(self, key: Key, cause: str, fix: str) -> InputError:
        return InputError(Problem(cause, fix, place=str(self._document.origin(key))))

    def _remark(self, key: Key, text: str) -> None:
        self.remarks.add(self._document.origin(key).line or 1, text)

    def sweep_keys(self) -> dict[str, Any]:
        parameters = self._parameters(("parameters",), self._tree.get("parameters"))
        for key in (key for key in self._tree if key not in _KNOWN | _ONLY_SHOWN):
            self._remark((key,), f"dropped {quoted(key)}")
        if "early_terminate" in self._tree:
            need = "unless a hook or the log gives the last step, set `metrics.total` or `metrics.epochs`"
            self._remark(("early_terminate",), f"sweep prunes by its own policy: {need}")
        names = {name: str(self._tree[key]) for key, name in _VARIABLES.items() if self._tree.get(key)}
        return {
            "params": self._params,
            "space": self._space,
            "search": self._search() | self._target(),
            "objective": self._objective(),
            "env": names | {"WANDB_SWEEP_PARAM_PATH": "${config}"},
            "config": {name: {"value": _templates(one)} for name, one in parameters.items()},
            "command": self._command(parameters),
        }

    def _parameters(self, key: Key, written: Any) -> Parameters:
        if not (isinstance(written, dict) and written):
            fix = "`sweep import` takes a bash script, or a W&B sweep file, which lists them there."
            raise self._refusal(key, f"there are no parameters under `{dotted(key)}`", fix)
        return {name: self._parameter((*key, name), one) for name, one in written.items()}

    def _parameter(self, key: Key, written: Any) -> Parameter | Parameters:
        written = written if isinstance(written, dict) else {}
        if "parameters" in written:
            return self._parameters((*key, "parameters"), written["parameters"])
        name = self._free_name("_".join(map(str, key[1::2])))
        if "value" in written:
            self._params[name] = written["value"]
            return Parameter(name, [written["value"]])
        try:
            axis = self._space[name] = axis_of(written, lambda text: self._remark(key, text))
        except AxisError as error:
            raise self._refusal(key, f"the parameter `{key[-1]}` {error}", "Correct it.") from None
        return Parameter(name, axis if isinstance(axis, list) else [])

    def _free_name(self, written: str) -> str:
        name = re.sub(r"\W|^(?=\d)", "_", written, flags=re.ASCII) or "_"
        taken = (*GIVEN, "true", "false", "null", *self._params, *self._space)
        while keyword.iskeyword(name) or name in taken:
            name += "_"
        return name

    def _search(self) -> dict[str, Any]:
        method, cap = self._tree.get("method"), self._tree.get("run_cap")
        if not (isinstance(method, str) and method in _SAMPLERS):
            raise self._refusal(("method",), f"`method` must be one of {', '.join(_SAMPLERS)}", "Correct it.")
        if method == "grid":
            if cap:
                self._remark(("run_cap",), "dropped `run_cap`: the whole grid is run")
            return {}
        if not cap:
            self._remark(("method",), f"W&B would never stop: `search.trials` is set to {_USUAL_TRIALS}")
        return {"sampler": _SAMPLERS[method], "trials": cap or _USUAL_TRIALS}

    def _target(self) -> dict[str, float]:
        metric = self._tree.get("metric")
        target = metric.get("target") if isinstance(metric, dict) and metric.get("name") else None
        return {"target": target} if isinstance(target, int | float) and not isinstance(target, bool) else {}

    def _objective(self) -> dict[str, str]:
        metric = self._tree.get("metric")
        if not (isinstance(metric, dict) and metric.get("name")):
            self._remark(("metric",), "no metric is named, so the objective is a guess")
            return {"metric": "loss", "mode": "min"}
        written, goal = str(metric["name"]), str(metric.get("goal", "minimize")).lower()
        if goal not in _MODES:
            raise self._refusal(("metric", "goal"), "`goal` must be minimize or maximize", "Correct it.")
        if "goal" not in metric:
            self._remark(("metric",), "no goal is given, so the metric is minimised, as by W&B")
        for key in sorted(metric.keys() - {"name", "goal", *self._target()}):
            self._remark(("metric", key), f"dropped {quoted(key)}")
        name = written.removesuffix(f".{_MODES[goal]}")  # the summary that `define_metric` makes
        at = {} if name == written else {"at": "best"}
        # A Trainer's `train_loss` is the mean over the whole run, and its `train/loss` the last value.
        return {"metric": name if name == "train/loss" else metric_name(name), "mode": _MODES[goal], **at}

    def _command(self, parameters: Parameters) -> list[str]:
        """The command that W&B's agent would run, with values spelt as it spells them."""
        written = self._tree.get("command") or _DEFAULT_COMMAND
        program = str(self._tree.get("program") or "")
        try:
            if not isinstance(written, list):
                raise BadCommand("`command` is not a list")
            words = [word for chunk in written for word in _expanded(str(chunk), program, parameters)]
        except BadCommand as error:
            fix = "Correct it. A script that reads `wandb.config` needs only `command: [python, train.py]`."
            raise self._refusal(("command",), str(error), fix) from None
        return words[1:] if words[:1] == ["/usr/bin/env"] else words


def _templates(one: Parameter | Parameters) -> Any:
    if isinstance(one, Parameter):
        return f"${{{one.name}}}"
    return {name: _templates(item) for name, item in one.items()}
