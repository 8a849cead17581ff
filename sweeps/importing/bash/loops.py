"""Runs a script's loops, and refuses one too large to import as soon as its first turns show that."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized

from tree_sitter import Node

from ...core.errors import InputError
from ...file.settings import MAX_TRIALS
from ..shell import Leave, Shell, Word, plain, quoted, text_of
from .arithmetic import calculate, is_true
from .expansion import Expander
from .syntax import RunAll, source

_CONDITION = re.compile(r"(?m)(?:^|[;&|{]|\bdo)\s*(?:if|case|test|break|continue|exit|return|\[\[?|\(\()\s")
_MAX_STEPS = 20 * MAX_TRIALS
_TURNS_SEEN = 3
_SMALL_TURN = 10
"""A loop whose turns have fewer steps is not worth counting beforehand."""


class Loops:
    """Runs `for`, `while` and `until`, and makes each loop's variable an axis. `run_all` runs their parts."""

    def __init__(self, shell: Shell, run_all: RunAll, functions: Mapping[str, Node]) -> None:
        self._shell, self._expander = shell, Expander(shell)
        self._run_all, self._functions = run_all, functions
        self.values: dict[str, str] = {}
        """By axis, the values in the loops that are running, outermost first."""
        self.outermost: object = None
        self._last_point = self.values
        self._steps = self._points = 0
        """The statements that have been run, and the turns in which a job was started."""

    def count_statement(self) -> None:
        self._steps += 1
        self._check(self._steps, self._points)

    def count_job(self) -> None:
        self._points += self._last_point != self.values
        self._last_point = self.values

    def _check(self, steps: int, points: int) -> None:
        shell = self._shell
        if points > MAX_TRIALS:
            cause = f"the script's loops start more than {MAX_TRIALS:,} jobs"
            raise shell.refusal(cause, "Import it with fewer values, and then search a range in their place.")
        if steps > _MAX_STEPS:
            fix = "Import one with fewer turns of its loops."
            raise shell.refusal("the script does not come to an end", fix)

    def run(self, node: Node) -> None:
        """Runs a loop. If its first turns cost alike, all are taken to, and their sum is checked at once."""
        body, line, costs = node.child_by_field_name("body"), self._shell.line, list[tuple[int, int]]()
        listed = self._listed(node) if node.type == "for_statement" else None

        def turn() -> None:
            before = self._steps, self._points
            self._run_all([body] if body else [])
            steps, points = self._steps - before[0], self._points - before[1]
            costs.append((steps, points))
            if len(costs) == _TURNS_SEEN and len({*costs}) == 1:
                turns = self._sure_turns(node, listed) if steps >= _SMALL_TURN else 0
                self._shell.line = line
                self._check(turns * steps, turns * points)

        self.run_turns(node.id, self._counted(node) if listed is None else listed, turn)

    def run_nested(self, key: object, values: dict[str, list[Word]], body: Callable[[], object]) -> None:
        """Runs the body for each combination of the variables' values."""
        if not values:
            body()
            return
        (name, words), *inner = values.items()
        self.run_turns(key, [(name, word) for word in words], lambda: self.run_nested(key, dict(inner), body))

    def _sure_turns(self, node: Node, listed: Sized | None) -> int:
        """Those that the loop's head gives, or 0 if a condition has a say in what they do."""
        texts = map(source, [node, *self._functions.values()])
        if any(map(_CONDITION.search, texts)):
            return 0
        if listed is not None or not node.children_by_field_name("update"):
            return len(listed or ())
        with self._shell.own_scope(), contextlib.suppress(InputError):
            return sum(1 for _ in self._counted(node))
        return 0

    def run_turns(self, key: object, turns: Iterable[tuple[str, Word]], body: Callable[[], object]) -> None:
        """Runs the body once for each name and value. `key` tells this loop from all others."""
        outer, outermost, self.outermost = self.values, self.outermost, self.outermost or key
        try:
            for name, written in turns:
                word, text = written, text_of(written)
                axis = self._shell.axis(name)
                self.values = outer | {axis: repr(word) if text is None else text}
                if text is not None and re.fullmatch(r"\S+", text):
                    word = (self._shell.value_of(axis, text, frozenset({(axis, text)})),)
                self._shell.set(name, word)
                try:
                    body()
                except Leave as leave:
                    if str(leave) == "break":
                        break
                    if str(leave) != "continue":
                        raise
        finally:
            self.values, self.outermost = outer, outermost

    def _listed(self, node: Node) -> list[tuple[str, Word]]:
        name = self._shell.assigning = source(node.child_by_field_name("variable") or node)
        values = node.children_by_field_name("value")
        words = self._expander.words(values) if values else self._shell.scope.arguments or []
        written = (source(value) for value in values if value.type != "expansion")
        is_glob = any(re.fullmatch(r"[^\"']*[*?][^\"']*", text) for text in written)
        if is_glob or not (words or self._shell.scope.arguments is not None):
            words = [(self._shell.unknown(" ".join(map(source, values)) or "$@"),)]
        self._shell.assigning = None
        return [(name, word) for word in words]

    def _counted(self, node: Node) -> Iterator[tuple[str, Word]]:
        shell, head = self._shell, source(node).partition("\n")[0]
        if node.type == "while_statement":
            start, test, update = "", "", ""
            conditions = node.children_by_field_name("condition")
            names = re.findall(r"\w+", " ".join(map(source, conditions)))
        else:
            start, test, update = (
                ",".join(map(source, node.children_by_field_name(field))).replace(",,", "")
                for field in ("initializer", "condition", "update")
            )
            calculate(start, shell)
            conditions, names = [], re.findall(r"\w+", start or update)
        name = next((one for one in names if shell.get(one) is not None), "turn")
        for turn in range(MAX_TRIALS + 1):
            goes_on = self._run_all(conditions) if conditions else is_true(test, shell)
            if goes_on is None or re.match(r"while\s+(true|:)", head):
                cause = f"cannot know the turns of {quoted(head)}, so it is taken once"
                shell.remark(cause, node.start_point.row + 1)
                yield from [(name, shell.get(name) or plain("1"))] * (turn == 0)
                return
            if goes_on == head.startswith("until"):
                return
            yield name, plain(text_of(shell.get(name) or plain(str(turn))) or "")
            if update:
                calculate(update, shell)
        raise shell.refusal(f"{quoted(head)} has more than {MAX_TRIALS:,} turns", "Give the loop an end.")
