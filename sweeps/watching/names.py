"""Finds the files and folders that a command line, a parameter, a script or a settings file names."""

import ast
import contextlib
import enum
import functools
import glob
import itertools
import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import webencodings

from ..core.secrets.names import SECRET_NAME
from ..core.secrets.redaction import redacted
from ..kinds import fingerprints
from ..kinds.watched import MAX_SETTINGS_BYTES, SETTINGS_FILE, settings_words
from ..scripts.outputs import outputs_of

_ASSIGNMENT = re.compile(r"(?s)([-+~\w.]+)=(.*)")
_NO_PATH = re.compile(r"(?s)[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?|-.*|.*(?:://|\$|\0).*|.{4096,}|")
_SEPARATORS = re.compile(r"""[\s,;:=@()\[\]{}"']+""")
_SCRATCH_FLAG = re.compile(r"(?i)(?:^|[-_.])(?:(?:cache|te?mp|wandb)[-_]?(?:dir|folder|root)|log[-_]?file)$")
_SCRATCH_FOLDER = re.compile(r"(?:.*/)?(?:logs?|runs|wandb|mlruns|tensorboard|lightning_logs)/?")
_DATA_FLAG = re.compile(r"(?i)data|train|input|dev|val|test")
_INSTALLED = re.compile(
    r"(?:/usr(?:/local)?)?/s?bin/.*|.*/(?:\.(?:bashrc|bash_profile|profile|zshrc)|conda\.sh)"
)
_GLOB = re.compile(r"(?=.*[*?\[])(?:.*/.*|.*[^.]\.[\w*]+)")
"""With neither a folder nor a suffix, it more likely matches the names of layers."""
_OF_THE_MACHINE = re.compile(
    r"(?:PYTHON|LIBRARY_|C|MAN)?PATH$|(?:LD|CUDA|CONDA|NCCL|WANDB|MLFLOW|XDG|TRITON)_|TE?MP(?:DIR)?$"
    r"|(?:HF_|TORCH_|JAVA_)?HOME$|\w+_CACHE$"
)
"""Variables that name libraries, caches and scratch folders."""
_SHELL_SCRIPT = re.compile(rb"#![^\n]*\b(?:ba|z|k|da)?sh\b")
_SUBSTITUTION = re.compile(r"\$\([^()]*(?:\([^()]*\)[^()]*)*\)|`[^`]*`")
_REDIRECTIONS = (">", ">>", "&>", "&>>", ">&", ">|", "tee")
_MAX_SECRET_BYTES = 2**13
_MAX_FOLLOWED = 1000
"""A JSON or YAML file with more values is data, and the paths in it are not followed."""


class Kind(enum.Enum):
    """What a named path is to a trial."""

    DATA = enum.auto()
    CODE = enum.auto()
    """A Python file, with what it imports."""
    SETTINGS = enum.auto()
    """A folder of settings files, whose comments do not count."""
    OUTPUT = enum.auto()


@dataclass(frozen=True)
class Named:
    """A path that may or may not exist."""

    name: str
    """What the user is shown and the sweep folder stores. It stays the same when the project moves."""
    path: str
    kind: Kind = Kind.DATA
    pattern: str = ""
    """For a glob: what must match below `path`."""
    is_asked: bool = False
    """It stands under `watch`."""


class Names:
    """Finds named paths, which start from `cwd`. Each word and each file is looked into once."""

    def __init__(self, cwd: Path, project: Path) -> None:
        self._cwd, self._project = os.path.normpath(cwd), Path(os.path.normpath(project))
        self._everyones = {"/", "/dev", "/proc", "/sys", "/tmp", tempfile.gettempdir(), _expanded("~")}
        self._followed: dict[tuple[str, str], list[Named]] = {}
        self._of_word = functools.cache(lambda before, word, at: list(self._word(before, word, at)))

    def in_words(self, words: Sequence[str], start: str | None = None) -> Iterator[Named]:
        """The paths in words: a path, `--flag=path`, `key=path`, `@path`, a glob, a list, or shell code."""
        for before, word in itertools.pairwise(["", *words]):
            yield from self._of_word(before if before.startswith("-") else "", word, start or self._cwd)

    def in_variables(self, env: Mapping[str, str]) -> Iterator[Named]:
        """The paths in variables, each under its variable's name, since the value is not stored."""
        for variable, value in env.items():
            if not SECRET_NAME.search(variable):
                named = self._of_word("", f"{variable}={value}", self._cwd)
                for place, one in enumerate(named):
                    name = f"the file in env.{variable}" + f" ({place + 1})" * bool(place)
                    yield Named(name, one.path, Kind.DATA if one.kind is Kind.CODE else one.kind, one.pattern)

    def asked(self, written: str, start: Path) -> Iterator[Named]:
        """The paths that an entry of `watch` leads to."""
        first, *rest = self._path(written, str(start))
        yield Named(first.name, first.path, first.kind, first.pattern, is_asked=True)
        yield from rest

    def _word(self, flag: str, word: str, start: str) -> Iterator[Named]:
        value = word
        if assignment := _ASSIGNMENT.fullmatch(word):
            flag, value = assignment.groups()
        if _OF_THE_MACHINE.match(flag):
            return
        if flag == "-m" and re.fullmatch(r"[\w.]+", value):
            yield from self._module(value, start)
        elif flag in ("-c", "-lc", "-ec") and " " in word:
            yield from self._shell(word, [start])
        elif _is_output(flag, value):
            yield Named(value, _joined(start, value), Kind.OUTPUT)
        else:
            is_whole = os.path.lexists(_joined(start, value)) if "\0" not in value else False
            pieces = [] if is_whole or "://" in value else _SEPARATORS.split(value)[:_MAX_FOLLOWED]
            for piece in dict.fromkeys([value, *pieces]):
                if not _NO_PATH.fullmatch(piece) and self._may_be_input(flag, piece, _joined(start, piece)):
                    yield from self._path(piece, start)

    def _may_be_input(self, flag: str, written: str, path: str) -> bool:
        if glob.has_magic(written) and not os.path.lexists(path):
            return bool(_GLOB.fullmatch(written)) and not glob.has_magic(Path(path).parts[1])
        is_everyones = path in self._everyones and path != self._cwd
        return not (is_everyones or _is_installed(path) or _is_credential(flag, path))

    def _module(self, module: str, start: str) -> Iterator[Named]:
        stem = module.replace(".", "/")
        for file in (f"{stem}.py", f"{stem}/__main__.py", f"{stem}/__init__.py"):
            if _size(_joined(start, file)) is not None:
                yield from self._path(file, start)

    def _path(self, written: str, start: str) -> Iterator[Named]:
        """The path itself comes first, and then those that it leads to."""
        path = _joined(start, written)
        is_relative = not _expanded(written).startswith("/") or Path(path).is_relative_to(self._project)
        name = redacted(os.path.relpath(path, self._cwd) if is_relative else path)
        if glob.has_magic(written) and not os.path.lexists(path):
            parts = Path(_expanded(written)).parts
            fixed = next(place for place, part in enumerate(parts) if glob.has_magic(part))
            yield Named(name, _joined(start, str(Path(*parts[:fixed]))), pattern="/".join(parts[fixed:]))
            return
        size = _size(path)
        yield Named(name, path, Kind.CODE if size is not None and path.endswith(".py") else Kind.DATA)
        if size is None and _size(f"{path}.idx") is not None:  # Megatron's data is named by its prefix
            yield from (Named(name + suffix, path + suffix) for suffix in (".bin", ".idx"))
        elif size and size <= MAX_SETTINGS_BYTES:
            if (path, start) not in self._followed:
                self._followed[path, start] = []  # two files may name each other
                with contextlib.suppress(OSError):
                    self._followed[path, start] = list(self._inside(Path(path), start))
            yield from self._followed[path, start]

    def _inside(self, file: Path, start: str) -> Iterator[Named]:
        content = fingerprints.read_quietly(file)
        text = webencodings.decode(content, "utf-8", "replace")[0]
        if file.suffix == ".py":
            for folder in _hydra_folders(content):
                yield from self._hydra(_joined(str(file.parent), folder), start)
        elif file.suffix in (".sh", ".bash", ".slurm", ".sbatch") or _SHELL_SCRIPT.match(content):
            yield from self._shell(text, [start, str(file.parent)])
        elif SETTINGS_FILE.search(file.name):
            words = text.split() if file.suffix == ".args" else settings_words(text)
            if len(words) <= _MAX_FOLLOWED:
                yield from (one for one in self.in_words(words, start) if one.path != start)

    def hydra_options(self, words: Sequence[str]) -> Iterator[Named]:
        """The folder that Hydra's `--config-path` names, which starts from the script's folder."""
        line = [part for word in words for part in word.split("=", 1)]
        script = next((word for word in line if word.endswith(".py")), None)
        for flag, value in itertools.pairwise(line):
            if script and flag in ("--config-path", "-cp"):
                folder = _joined(str(Path(_joined(self._cwd, script)).parent), value)
                yield from self._hydra(folder, self._cwd) if Path(folder).is_dir() else ()

    def _hydra(self, folder: str, start: str) -> Iterator[Named]:
        if (folder, start) not in self._followed:
            name = os.path.relpath(Path(folder, "**/*.y*ml"), self._cwd)
            found = self._followed[folder, start] = [Named(name, folder, Kind.SETTINGS, "**/*.y*ml")]
            files = () if Path(self._cwd).is_relative_to(folder) else Path(folder).rglob("*.y*ml")
            for file in sorted(itertools.islice(filter(Path.is_file, files), _MAX_FOLLOWED)):
                with contextlib.suppress(OSError):
                    found += self._inside(file, start)
        yield from self._followed[folder, start]

    def _shell(self, text: str, starts: list[str]) -> Iterator[Named]:
        """What shell code may start or read. An unknown start of a path may be any folder of `starts`."""
        variables: dict[str, str] = {}
        for words in _shell_lines(text):
            words = [re.sub(r"\$\{?(\w+)\}?", lambda one: variables.get(one[1], one[0]), w) for w in words]
            words = [re.sub(r"^([-\w.]+=)?[^=]*(?:\$[^/]*|\))/", r"\1", word) for word in words]
            for before, word in itertools.pairwise(["", *words]):
                assigned = re.fullmatch(r"(\w+)=(?:\$\{\w+:?-(.*)\}|(.*))", word)
                if assigned and "$" not in (value := assigned[2] or assigned[3] or "$"):
                    variables[assigned[1]] = value
                elif before == "cd" and "$" not in word:
                    starts = list(dict.fromkeys([*starts, *(_joined(one, word) for one in starts)]))[:8]
            if words[0] in ("cd", "echo", "mkdir", "rm", "touch", "printf", "pushd"):
                words = words[next((n for n, one in enumerate(words) if one in _REDIRECTIONS), len(words)) :]
            marked = [
                f"--output={word}" if before in _REDIRECTIONS else word
                for before, word in itertools.pairwise(["", *(one for one in words if one != "-a")])
            ]
            for start in starts:
                yield from (one for one in self.in_words(marked, start) if one.path not in starts)
            yield from self.hydra_options(marked)


def _shell_lines(text: str) -> Iterator[list[str]]:
    """The words of each simple command. A line that cannot be split is taken word by word.

    No bash parser is used, since the text may be zsh, or the Python after a `-c`, and every word counts.
    """
    for line in _SUBSTITUTION.sub("$_", text.replace("\\\n", " ")).split("\n"):
        lexer = shlex.shlex(re.sub(r"(?:^|\s)#.*", "", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            words = list(lexer)
        except ValueError:
            words = line.split()
        for is_joint, group in itertools.groupby(words, lambda word: word in (";", "&&", "||", "|", "&")):
            if not is_joint:
                yield list(group)


def _hydra_folders(source: bytes) -> Iterable[str]:
    """Those that a script gives to `hydra.main` or `initialize`."""
    try:
        nodes = list(ast.walk(ast.parse(source))) if b"hydra" in source else []
    except (SyntaxError, ValueError):
        return
    constants = {
        ast.unparse(target): node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
    }
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if re.fullmatch(r"(?:hydra\.)?(?:main|initialize\w*)|hydra_(?:main|runner)", ast.unparse(call.func)):
            given = {one.arg: one.value for one in call.keywords}
            first = call.args[0] if call.args and "hydra" in ast.unparse(call.func) else None
            if folder := given.get("config_path") or given.get("config_dir") or first:
                parts = ast.walk(constants.get(ast.unparse(folder), folder))
                texts = sorted(
                    (one.lineno, one.col_offset, one.value)
                    for one in parts
                    if isinstance(one, ast.Constant) and isinstance(one.value, str)
                )
                yield from ["/".join(text for _, _, text in texts)] if texts else ()
            elif "config_name" in given:
                yield "."


def _is_output(flag: str, value: str) -> bool:
    if any(outputs_of([f"{flag.lower()}={value}"])) or (value and _SCRATCH_FLAG.search(flag)):
        return True
    return bool(_SCRATCH_FOLDER.fullmatch(value)) and not _DATA_FLAG.search(flag)


def _is_installed(path: str) -> bool:
    """An interpreter, an environment, or what a shell script runs to get one."""
    homes = (path, path.rpartition("/bin/")[0] or path)
    marks = (f"{home}/{mark}" for home in homes for mark in ("pyvenv.cfg", "conda-meta"))
    return bool(_INSTALLED.fullmatch(path)) or any(map(os.path.lexists, marks))


def _is_credential(flag: str, path: str) -> bool:
    """Renewing one changes no score."""
    size = _size(path) if SECRET_NAME.search(flag) and not SETTINGS_FILE.search(path) else None
    is_table = path.endswith((".csv", ".tsv", ".jsonl"))
    return (size is not None and size < _MAX_SECRET_BYTES and not is_table) or "credential" in flag.lower()


def _expanded(written: str) -> str:
    return written if "\0" in written else os.path.expanduser(written)  # noqa: PTH111 - never raises


def _joined(start: str, written: str) -> str:
    return os.path.normpath(Path(start, _expanded(written)))


def _size(path: str) -> int | None:
    """None unless it is a regular file."""
    try:
        return Path(path).stat().st_size if Path(path).is_file() else None
    except (OSError, ValueError):
        return None
