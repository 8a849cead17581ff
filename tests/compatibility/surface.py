"""Lists the public names, arguments, flags, sweep file keys and JSON keys, one a line.

At a release, `python -m tests.compatibility.surface` writes those that the manual shows to `released.txt`.
"""

import dataclasses
import inspect
import json
import re
import tempfile
from pathlib import Path

import typer.main

import sweeps
from sweeps.cli.commands import app
from sweeps.file.schema import json_schema
from tests.support import ROOT, sweep, write

HERE = Path(__file__).parent
RELEASED = HERE / "released.txt"
_USERS_OWN = ("params", "point", "metrics", "last", "cases")


def python_names():
    for name in sweeps.__all__:
        owner = getattr(sweeps, name)
        yield f"python {name}"
        fields = (
            [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
        )
        for member in (one for one in {*fields, *vars(owner)} if not one.startswith("_")):
            yield f"python {name}.{member}"
            if inspect.isroutine(value := getattr(owner, member, None)):
                for place, one in enumerate(inspect.signature(value).parameters.values()):
                    where = "keyword" if one.kind == one.KEYWORD_ONLY else place
                    default = "" if one.default is one.empty else f"={one.default!r}"
                    yield f"python {name}.{member} {where} {one.name}{default}"


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for place, one in enumerate(command.params):
            for flag in one.opts:
                yield f"flag {name} {flag if flag.startswith('-') else place} default={one.default}"


def file_keys():
    schema = json_schema()
    for section, body in {"file": schema, **schema["$defs"]}.items():
        yield from (f"key {section} {key}" for key in body.get("properties", ()))


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        if key not in _USERS_OWN:
            yield from _keys(item, f"{path}.{key}")


def json_keys():
    with tempfile.TemporaryDirectory() as scratch:
        curves = write(f"{scratch}/c.csv", "task,config_id,step,max_step,mode,value,cost\nt,a,1,1,min,1,1")
        for words in (
            ["plan", HERE / "format_1/built_in/sweep.yaml"],
            ["plan", HERE / "format_1/command/sweep.yaml", "--set", "search.sampler=random"],
            ["plan", HERE / "format_1/function/sweep.yaml", "--set", "where=x > 1"],
            ["results", HERE / "format_1/function/stored"],
            ["parse", write(f"{scratch}/log", "step 1/2 loss 0.5\n")],
            ["replay", curves, "--configs", 1, "--draws", 1],
        ):
            yield from _keys(json.loads(sweep(*words, "--json").stdout), f"json {words[0]}")


def surface():
    return {*python_names(), *flags(), *file_keys(), *json_keys()}


def _names(entry):
    """The words by which the manual would show it."""
    kind, *words = entry.split()
    if kind == "flag":
        return [word for word in words[:2] if not word.isdigit()]
    if kind == "python":
        return [words[0].rpartition(".")[2], *(one.partition("=")[0] for one in words[2:3] if one != "self")]
    return [words[-1].rpartition(".")[2]]


if __name__ == "__main__":
    pages = [ROOT / "README.md", *(one for one in ROOT.glob("docs/*.md") if one.stem != "architecture")]
    shown = {word for page in pages for word in re.findall(r"[\w-]+", page.read_text(encoding="utf-8"))}
    RELEASED.write_text("".join(f"{one}\n" for one in sorted(surface()) if shown.issuperset(_names(one))))
