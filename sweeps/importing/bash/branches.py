"""Conditions and branches: decides them where the script alone is enough, and else follows each branch."""

import fnmatch
import operator
import re
from collections.abc import Callable, Iterable, Sequence

from tree_sitter import Node

from ..calls import Call, trains
from ..shell import Leave, Scope, Shell, Word, quoted, text_of
from .expansion import Expander
from .syntax import RunAll, source, walk

SILENT = ("echo", "printf", "true", ":", "wait", "sleep", "date", "pwd", "shopt")
"""The commands that change nothing for a job, and are dropped without a remark."""
_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_COMPOUND = ("test_command", "binary_expression", "unary_expression", "parenthesized_expression")


class Branches:
    """Runs `&&`, `||`, `if` and `case`. `run_all` runs their parts, and adds the jobs to `calls`."""

    def __init__(self, shell: Shell, run_all: RunAll, calls: list[Call]) -> None:
        self._shell, self._expander = shell, Expander(shell)
        self._run_all, self._calls = run_all, calls

    def run_list(self, node: Node) -> bool | None:
        left, *_, right = node.named_children
        status, wanted = self._run_all([left]), any(child.type == "&&" for child in node.children)
        if status is None and self._takes_default([left], [right], "-z" if wanted else "-n"):
            return self._run_all([right])
        if status is None and left.type != "command":
            self._either(source(left), [[right], []])
            return None
        status = status is not False  # a program is taken to succeed
        return self._run_all([right]) if status == wanted else status

    def run_if(self, children: Sequence[Node], later: list[Node]) -> None:
        then = next((place for place, child in enumerate(children) if child.type == "then"), 0)
        body = [child for child in children[then:] if child.type not in ("elif_clause", "else_clause")]
        later = [child for child in children if child.type in ("elif_clause", "else_clause")] + later
        line, status = self._shell.line, self._run_all(children[:then]) if then else True
        if status is None and self._takes_default(children[1:then], body):
            status = True

        def otherwise() -> None:
            if later:
                self._shell.line = later[0].start_point.row + 1
                self.run_if(later[0].children, later[1:])

        if status is None:
            self._shell.line = line
            self._either(_text(children[1:then]), [body, otherwise])
        elif status:
            self._run_all(body)
        else:
            otherwise()

    def _takes_default(self, test: Sequence[Node], body: Sequence[Node], flag: str = "-z") -> bool:
        """Whether this only gives values for the case that a variable from outside is not set."""
        match = re.fullmatch(rf'\[\[? +{flag} +"?\$\{{(\w+)(?::?[-+]\w*)?\}}"? +\]\]?', _text(test))
        inner = [one for node in body for one in walk(node)]
        commands = {source(one) for one in inner if one.type == "command_name"}
        assigns = any(one.type == "variable_assignment" for one in inner)
        if not (match and assigns and commands <= set(SILENT)):
            return False
        self._shell.remark(f"took {match[1]} as not set, and so the default")
        return True

    def run_case(self, node: Node) -> None:
        value, bodies = text_of(self._expander.word(node.child_by_field_name("value"))), []
        for item in (child for child in node.named_children if child.type == "case_item"):
            patterns = item.children_by_field_name("value")
            bodies.append([child for child in item.children if child not in patterns])
            globs = (text_of(self._expander.word(one)) or "" for one in patterns)
            if value is not None and any(fnmatch.fnmatchcase(value, one) for one in globs):
                self._run_all(bodies[-1])
                return
        if value is None:
            self._either(source(node).partition("\n")[0], bodies)

    def _either(self, condition: str, branches: Sequence[Sequence[Node] | Callable[[], None]]) -> None:
        """Follows every branch. A variable that they disagree on is unknown. The first to train is taken."""
        shell, line, start = self._shell, self._shell.line, len(self._calls)
        scopes, taken = [], list[Call]()
        for branch in branches:
            with self._shell.own_scope() as scope:
                try:
                    branch() if callable(branch) else self._run_all(branch)
                    scopes.append(scope)
                except Leave as leave:
                    shell.remark(f"cannot know {quoted(condition)}, so its `{leave}` is not taken", line)
            own, self._calls[start:] = self._calls[start:], []
            taken = max(taken, own, key=lambda calls: (any(map(trains, calls)), bool(calls)))
        self._calls += taken
        shell.line = line
        if taken:
            shell.remark(f"cannot know {quoted(condition)}, so the job on line {taken[0].line} is taken")
        self._merge(scopes, condition)

    def _merge(self, scopes: list[Scope], condition: str) -> None:
        """Goes on from branches of which any may have been taken."""
        shell, why = self._shell, f"depends on {quoted(condition)}"
        for name in dict.fromkeys(name for scope in scopes for name in scope.variables):
            first, *others = (scope.variables.get(name) for scope in scopes)
            if first is not None and all(other == first for other in others):
                shell.scope.variables[name] = first
            elif all(_extends(one, shell.scope.variables.get(name)) for one in (first, *others)) and (
                shell.scope.variables[name] in (first, *others)
            ):
                shell.remark(f"left out what is added to {name}, which {why}")
            else:
                shell.remark(f"cannot know {name}, which {why}")
                shell.scope.variables[name] = {"0": (shell.parameter(name, name, None),)}
        for scope in scopes:
            shell.scope.exported |= scope.exported
        if len({scope.folder for scope in scopes}) > 1:
            shell.remark(f"cannot know the working folder, which {why}: set `workdir`")
        elif scopes:
            shell.scope.folder = scopes[0].folder


def _extends(items: dict[str, Word] | None, before: dict[str, Word] | None) -> bool:
    """Whether an array, or a text of several words, still begins with what it was `before`."""
    if not (
        items and before and (len(before) > 1 or any(" " in (one.text or "") for one in before.get("0", ())))
    ):
        return False
    return all(items.get(key, ())[: len(word)] == word for key, word in before.items())


def _text(nodes: Iterable[Node]) -> str:
    return " ".join(source(node) for node in nodes if node.is_named)


def holds(test: Node, expander: Expander) -> bool | None:
    """Decides `[ ... ]` or `[[ ... ]]`. None when it depends on a file, or on a value that is not known."""
    terms = _terms(test, expander)[1:-1]
    return _decide(terms, is_glob=source(test).startswith("[["))


def _terms(node: Node, expander: Expander) -> list[str | None]:
    if node.type in _COMPOUND:
        return [term for child in node.children for term in _terms(child, expander)]
    return [text_of(expander.word(node)) if node.is_named else source(node)]


def _decide(terms: list[str | None], is_glob: bool) -> bool | None:
    if "(" in terms:
        return None
    for joints, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
        if place := next((place for place, term in enumerate(terms) if term in joints), 0):
            sides = (_decide(terms[:place], is_glob), _decide(terms[place + 1 :], is_glob))
            return decisive if decisive in sides else None if None in sides else not decisive
    match terms:
        case ["!", *rest] if rest:
            inner = _decide(rest, is_glob)
            return None if inner is None else not inner
        case [str(text)] | ["-n", str(text)]:
            return bool(text)
        case ["-z", str(text)]:
            return not text
        case [str(left), "=" | "==" | "!=" as sign, str(right)]:
            return (fnmatch.fnmatchcase(left, right) if is_glob else left == right) == (sign != "!=")
        case [str(left), "=~", str(right)] if re.fullmatch(r"[\w^$|-]+", right):
            return bool(re.search(right, left))
        case [str(left), str(sign), str(right)] if sign in _NUMERIC:
            are_numbers = re.fullmatch(r"-?\d+ -?\d+", f"{left} {right}")
            return _NUMERIC[sign](int(left), int(right)) if are_numbers else None
    return None
