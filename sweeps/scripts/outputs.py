"""The places that a command line tells its script to write to. Its words are templates."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

_RESULTS = r"out(?:puts?)?|save(?:_?model)?|results?|work|exp|run|default_root|model_(?:save|output)"
_LOGS = r"log(?:s|ging)?|tensorboard|tb"
_NAME = re.compile(
    rf"(?:\w+\.)*(?:out(?:put)?|save|(?:{_RESULTS})_?(?:dir|folder)|(?:out(?:put)?|save)_(?:path|file)"
    rf"|model_(?:save|output)_path|hydra\.run\.dir|(?P<logs>(?:{_LOGS})_?dir))"
)
_NO_PATH = re.compile(r"(?i)[-+]?[\d.]+(?:e-?\d+)?|true|false|yes|no|none|null|-.*|/dev/.*|.*://.*|")
_HOLE = re.compile(r"\$\{[^{}]*\}")
_FILE = re.compile(r"[^/]*\.[A-Za-z][A-Za-z0-9]{1,10}$")


@dataclass(frozen=True)
class Output:
    """A file or folder that a flag tells the script to write to."""

    place: int
    """Of the word that ends with its path."""
    name: str
    path: str
    is_log: bool

    @property
    def bare_path(self) -> str:
        return self.path.removeprefix("./").rstrip("/")

    def is_shared(self, axes: Collection[str]) -> bool:
        """Whether trials that differ in one of these axes may have the same path."""
        named = set(re.findall(r"[\w.]+", " ".join(_HOLE.findall(self.path))))
        return not named & {"trial_dir", "trial_id"} and not named >= set(axes)


def outputs_of(words: Sequence[str]) -> Iterator[Output]:
    """The outputs that a command line names, found by the names of its flags.

    >>> [one.path for one in outputs_of("a.py --output-dir o --save true trainer.log_dir=l".split())]
    ['o', 'l']
    """
    for place, word in enumerate(words):
        key, has_value, path = word.partition("=")
        if not has_value and word.startswith("--") and place + 1 < len(words):
            place, path = place + 1, words[place + 1]
        name = key.lstrip("-+").replace("-", "_")
        if (match := _NAME.fullmatch(name)) and not _NO_PATH.fullmatch(path):
            yield Output(place, name, path, bool(match["logs"]))


def moved_into_trial(
    lines: Sequence[Sequence[str]],
    main: int,
    chosen: Sequence[Output],
    is_input: Callable[[str], bool] | None = None,
) -> list[list[str]] | None:
    """A trial's commands, with the `chosen` outputs of the `main` one inside `${trial_dir}`.

    Later commands follow them there. So do other paths in there, in that and earlier commands, unless
    `is_input` says that they are read as they stand. Without it, any such path makes the result None.

    >>> lines = [["a.py", "--out", "o", "--log_dir=o/l"], ["b.py", "o/model"]]
    >>> moved_into_trial(lines, 0, list(outputs_of(lines[0])))
    [['a.py', '--out', '${trial_dir}', '--log_dir=${trial_dir}/l'], ['b.py', '${trial_dir}/model']]
    """
    targets: dict[str, str] = {}
    is_top_taken = any(one.path == "${trial_dir}" for one in outputs_of(lines[main]))
    for output in sorted(chosen, key=lambda one: (one.is_log, len(one.path))):
        path = output.bare_path
        if _moved(path, targets) == path:
            file = re.search(r"[^/]*$", path) if output.name.endswith("file") else _FILE.search(path)
            inner = f"/{file[0]}" if file else f"/{output.name}" if is_top_taken else ""
            targets[path], is_top_taken = f"${{trial_dir}}{inner}", is_top_taken or not inner
    moved = [[_moved_word(word, targets) for word in words] for words in lines]
    written = {output.place for output in outputs_of(lines[main])}
    for number, words in enumerate(lines[: main + 1]):
        for place, word in enumerate(words):
            if word != moved[number][place] and not (number == main and place in written):
                if is_input is None:
                    return None
                moved[number][place] = word if is_input(word.split("=", 1)[-1]) else moved[number][place]
    return moved


def _moved_word(word: str, targets: dict[str, str]) -> str:
    key = re.match(r"[-+\w.]+=", word)
    start = key[0] if key else ""
    return start + _moved(word[len(start) :], targets)


def _moved(path: str, targets: dict[str, str]) -> str:
    bare = path.removeprefix("./")
    outer = max((one for one in targets if f"{bare}/".startswith(f"{one}/")), key=len, default=None)
    return path if outer is None else targets[outer] + bare[len(outer) :]
