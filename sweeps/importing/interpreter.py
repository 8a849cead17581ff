"""Walks a script's statements as bash would, and notes the jobs in place of starting them."""

import contextlib
import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized

from tree_sitter import Node

from ..core.errors import InputError
from ..file.settings import MAX_TRIALS
from .arithmetic import calculate
from .calls import Call, chooses_environment, is_job, is_wrapper, trains, without_wrappers
from .conditions import holds
from .expansion import Expander, source
from .gnu_parallel import read_parallel
from .here_documents import take_here_document
from .limits import Effort, Forecast
from .shell import Piece, Scope, Shell, Word, plain, quoted, text_of
from .syntax import parse, walk
from .variables import Variables

_SILENT = ("echo", "printf", "true", ":", "wait", "sleep", "date", "pwd", "shopt")
_NOT_WORDS = ("variable_assignment", "file_redirect", "herestring_redirect")
_CONDITION = re.compile(r"(?m)(?:^|[;&|{]|\bdo)\s*(?:if|case|test|break|continue|exit|return|\[\[?|\(\()\s")
_MAX_DEPTH = 20


class Leave(Exception):
    """`break`, `continue`, `return` or `exit`, which is its argument."""


class Interpreter:
    def __init__(self, shell: Shell, allocated: int | None, task_count: int | None) -> None:
        self._shell, self._allocated, self._task_count = shell, allocated, task_count
        self._expander = Expander(shell)
        self._variables = Variables(shell, self._expander)
        self.functions: dict[str, Node] = {}
        self.calls: list[Call] = []
        self.takes_calls = True
        self._loops: dict[str, str] = {}
        self._last_point = self._loops
        self._loop: object = None
        self._frames: list[tuple[object, str]] = []
        self._effort, self._evaluating = Effort(), 0

    def run_all(self, nodes: Iterable[Node]) -> bool | None:
        status: bool | None = True
        for node in (node for node in nodes if node.is_named and node.type != "comment"):
            status = self.run(node)
        return status

    def run(self, node: Node) -> bool | None:
        """Whether it succeeds, or None when that cannot be known."""
        shell, text = self._shell, source(node)
        shell.line = shell.line if self._evaluating else node.start_point.row + 1
        self._effort.steps += 1
        self._effort.check(shell)
        if node.type == "compound_statement" and text.startswith("(("):
            value = calculate(text[2:-2], shell)
            return None if value is None else value.text != "0"
        match node.type:
            case "command":
                return self._command(node)
            case "variable_assignment" | "declaration_command" | "unset_command":
                self._variables.run(node)
            case "function_definition":
                self.functions[source(node.child_by_field_name("name") or node)] = node.children[-1]
            case "test_command":
                return holds(node, self._expander)
            case "negated_command":
                return None if (status := self.run_all(node.children)) is None else not status
            case "list":
                return self._list(node)
            case "if_statement" | "elif_clause":
                self._if(node.children, [])
            case "case_statement":
                self._case(node)
            case "for_statement" | "c_style_for_statement" | "while_statement":
                self._run_loop(node)
            case "redirected_statement":
                return self._redirected(node)
            case "subshell":
                with self._own_scope(), contextlib.suppress(Leave):
                    self.run_all(node.children)
            case "pipeline":
                self.run_all(node.children)
                return None
            case _:
                return self.run_all(node.children)
        return True

    @contextlib.contextmanager
    def _own_scope(self) -> Iterator[Scope]:
        outer, self._shell.scope = self._shell.scope, self._shell.scope.copy()
        try:
            yield self._shell.scope
        finally:
            self._shell.scope = outer

    def _redirected(self, node: Node) -> bool | None:
        body, before = node.child_by_field_name("body"), len(self.calls)
        if body and take_here_document(body, node, self._expander, self._shell):
            return True
        status = self.run(body) if body else True
        for redirect in node.children_by_field_name("redirect"):
            if (
                "<" in source(redirect)[:2]
                or len(self.calls) > before
                or (body and body.type == "command" and source(body).startswith(("echo", "printf")))
            ):
                self._shell.remarks.add(redirect.start_point.row + 1, f"dropped {quoted(source(redirect))}")
        return status

    def _list(self, node: Node) -> bool | None:
        left, *_, right = node.named_children
        status, wanted = self.run(left), any(child.type == "&&" for child in node.children)
        if status is None and self._takes_default([left], [right], "-z" if wanted else "-n"):
            return self.run(right)
        if status is None and left.type != "command":
            self._either(source(left), [[right], []])
            return None
        status = status is not False  # a program is taken to succeed
        return self.run(right) if status == wanted else status

    def _if(self, children: Sequence[Node], later: list[Node]) -> None:
        then = next((place for place, child in enumerate(children) if child.type == "then"), 0)
        body = [child for child in children[then:] if child.type not in ("elif_clause", "else_clause")]
        later = [child for child in children if child.type in ("elif_clause", "else_clause")] + later
        line, status = self._shell.line, self.run_all(children[:then]) if then else True
        if status is None and self._takes_default(children[1:then], body):
            status = True

        def otherwise() -> None:
            if later:
                self._shell.line = later[0].start_point.row + 1
                self._if(later[0].children, later[1:])

        if status is None:
            self._shell.line = line
            self._either(
                " ".join(source(child) for child in children[1:then] if child.is_named), [body, otherwise]
            )
        elif status:
            self.run_all(body)
        else:
            otherwise()

    def _takes_default(self, test: Sequence[Node], body: Sequence[Node], flag: str = "-z") -> bool:
        """Whether this only gives values for the case that a variable from outside is not set."""
        condition = " ".join(source(node) for node in test if node.is_named)
        match = re.fullmatch(rf'\[\[? +{flag} +"?\$\{{(\w+)(?::?[-+]\w*)?\}}"? +\]\]?', condition)
        inner = [one for node in body for one in walk(node)]
        commands = {source(one) for one in inner if one.type == "command_name"}
        if not (
            match and commands <= set(_SILENT) and any(one.type == "variable_assignment" for one in inner)
        ):
            return False
        self._shell.remark(f"took {match[1]} as not set, and so the default")
        return True

    def _case(self, node: Node) -> None:
        value, bodies = text_of(self._expander.word(node.child_by_field_name("value"))), []
        for item in (child for child in node.named_children if child.type == "case_item"):
            patterns = item.children_by_field_name("value")
            bodies.append([child for child in item.children if child not in patterns])
            if value is not None and any(
                fnmatch.fnmatchcase(value, text_of(self._expander.word(one)) or "") for one in patterns
            ):
                self.run_all(bodies[-1])
                return
        if value is None:
            self._either(source(node).partition("\n")[0], bodies)

    def _either(self, condition: str, branches: Sequence[Sequence[Node] | Callable[[], None]]) -> None:
        """Follows every branch. A variable that they disagree on is unknown. The first to train is taken."""
        shell, line, start = self._shell, self._shell.line, len(self.calls)
        scopes, taken = [], list[Call]()
        for branch in branches:
            with self._own_scope() as scope:
                try:
                    branch() if callable(branch) else self.run_all(branch)
                    scopes.append(scope)
                except Leave as leave:
                    shell.remarks.add(line, f"cannot know {quoted(condition)}, so its `{leave}` is not taken")
            own, self.calls[start:] = self.calls[start:], []
            taken = max(taken, own, key=lambda calls: (any(map(trains, calls)), bool(calls)))
        self.calls += taken
        shell.line = line
        if taken:
            shell.remark(f"cannot know {quoted(condition)}, so the job on line {taken[0].line} is taken")
        self._variables.merge(scopes, condition)

    def _run_loop(self, node: Node) -> None:
        body = node.child_by_field_name("body")
        listed = self._listed(node) if node.type == "for_statement" else None
        forecast = Forecast(self._shell, self._effort, lambda: self._sure_turns(node, listed))

        def turn() -> None:
            with forecast.turn():
                self.run_all([body] if body else [])

        self.loop(node.id, self._counted(node) if listed is None else listed, turn)

    def _sure_turns(self, node: Node, listed: Sized | None) -> int:
        """Those that the loop's head gives, or 0 if a condition has a say in what they do."""
        texts = map(source, [node, *self.functions.values()])
        if any(map(_CONDITION.search, texts)):
            return 0
        if listed is not None or not node.children_by_field_name("update"):
            return len(listed or ())
        with self._own_scope(), contextlib.suppress(InputError):
            return sum(1 for _ in self._counted(node))
        return 0

    def loop(self, key: object, turns: Iterable[tuple[str, Word]], body: Callable[[], object]) -> None:
        outer, outer_loop, self._loop = self._loops, self._loop, self._loop or key
        try:
            for name, written in turns:
                word, text = written, text_of(written)
                axis = self._shell.axis(name)
                self._loops = outer | {axis: repr(word) if text is None else text}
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
            self._loops, self._loop = outer, outer_loop

    def _listed(self, node: Node) -> list[tuple[str, Word]]:
        name = self._shell.assigning = source(node.child_by_field_name("variable") or node)
        values = node.children_by_field_name("value")
        words = self._expander.words(values) if values else self._shell.scope.arguments or []
        is_glob = any(
            re.fullmatch(r"[^\"']*[*?][^\"']*", source(value)) and value.type != "expansion"
            for value in values
        )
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
            goes_on = (
                self.run_all(conditions)
                if conditions
                else (value := calculate(test, shell)) and value.text != "0"
            )
            if goes_on is None or re.match(r"while\s+(true|:)", head):
                shell.remarks.add(
                    node.start_point.row + 1, f"cannot know the turns of {quoted(head)}, so it is taken once"
                )
                yield from [(name, shell.get(name) or plain("1"))] * (turn == 0)
                return
            if goes_on == head.startswith("until"):
                return
            yield name, plain(text_of(shell.get(name) or plain(str(turn))) or "")
            if update:
                calculate(update, shell)
        raise shell.refusal(f"{quoted(head)} has more than {MAX_TRIALS:,} turns", "Give the loop an end.")

    def _command(self, node: Node) -> bool | None:
        shell, text = self._shell, source(node)
        own = {
            source(one.children[0]): one for one in node.named_children if one.type == "variable_assignment"
        }
        parts = [one for one in node.named_children if one.type not in _NOT_WORDS]
        name = source(parts[0]) if parts else ""
        if name in _SILENT or (name == "set" and " -- " not in text):
            return True
        if re.fullmatch(r"[\w.-]+", name) and not (
            self._acts(name) or is_job([name, *map(source, parts[1:])])
        ):
            hint = ", which bash would run as a command: is a backslash missing above?" * name.startswith("-")
            hint += ": import the script that it submits, and make its arguments axes" * (name == "sbatch")
            shell.remark(f"dropped {quoted(text)}{hint}")
            return False if name == "false" else None
        words, wrappers = without_wrappers(self._expander.words(parts))
        texts = [text_of(word) or "" for word in words]
        env = {
            key: (shell.line, self._expander.word(one.child_by_field_name("value")))
            for key, one in own.items()
        }
        for word in wrappers:
            if word and (match := re.match(r"([A-Z_]\w*)=", word[0].text or "")):
                env[match[1]] = shell.line, (*plain((word[0].text or "")[match.end() :]), *word[1:])
        if not words:
            return True
        if texts[0] in self.functions:
            return self.call_function(texts[0], words[1:], text)
        if texts[0] == "eval" or (texts[0] in ("bash", "sh") and texts[1:2] == ["-c"]):
            return self._evaluate(words[1:] if texts[0] == "eval" else words[2:3])
        if texts[0] == "parallel" and (found := read_parallel(words)):
            with self._own_scope():
                self._in_loops(node.id, *found)
            return None
        if texts[0] in ("break", "continue", "return", "exit"):
            raise Leave(texts[0])
        if texts[0] == "read":
            fed = next((one for one in node.named_children if one.type == "herestring_redirect"), None)
            line = text_of(self._expander.word(fed.named_children[-1])) if fed else None
            return self._variables.read(texts[1:], line, text_of(env["IFS"][1]) if "IFS" in env else None)
        if self._variables.run_builtin(texts[0], words[1:]):
            return True
        if self.takes_calls and is_job(texts):
            self._note_call(text, words, env, is_spread=any(text_of(word) == "srun" for word in wrappers))
            if wrappers:
                fix = ": set `python` to that environment's interpreter" * chooses_environment(wrappers)
                shell.remark(f"dropped {quoted(' '.join(text_of(word) or '...' for word in wrappers))}{fix}")
        else:
            shell.remark(f"dropped {quoted(text)}")
        return None

    def _in_loops(self, key: object, command: list[Word], values: dict[str, list[Word]]) -> None:
        if not values:
            self._evaluate(command)
            return
        (name, words), *inner = values.items()
        self.loop(key, [(name, word) for word in words], lambda: self._in_loops(key, command, dict(inner)))

    def _acts(self, name: str) -> bool:
        own = ("eval", "parallel", "bash", "sh", "break", "continue", "return", "exit", *Variables.BUILTINS)
        return name in own or name in self.functions or is_wrapper(name)

    def _note_call(
        self, text: str, words: list[Word], env: dict[str, tuple[int, Word]], is_spread: bool
    ) -> None:
        shell = self._shell
        exported = {
            name: (line, word)
            for name, line in shell.scope.exported.items()
            if (word := shell.get(name)) is not None
        }
        frame, label = self._frames[-1] if self._frames else (object(), "")
        tasks = self._task_count if is_spread else None
        self._effort.points += self._last_point != self._loops
        self._last_point = self._loops
        where = (shell.scope.folder, self._loops, self._loop or frame, label, shell.function)
        self.calls.append(
            Call(
                shell.line,
                text,
                words,
                exported | env,
                *where,
                tasks,
                self._allocated,
                dict(shell.scope.files),
            )
        )

    def call_function(self, name: str, arguments: list[Word], text: str) -> bool | None:
        """Of one that starts no job, only the call is listed as dropped."""
        shell, body = self._shell, self.functions[name]
        if len(self._frames) > _MAX_DEPTH:
            raise shell.refusal(
                f"the function {name} calls itself without end", "Import a script without that."
            )
        if not self.takes_calls:
            return None
        is_helper = not (self.starts_jobs(body) or re.search(r'(?m)^\s*(?:eval|"?\$)', source(body)))
        before = shell.scope.arguments, shell.function, shell.line, shell.remarks.missed
        shell.scope.arguments, shell.function = arguments, name
        self._frames.append((object(), "_".join([name, *filter(None, map(text_of, arguments))])))
        shell.remarks.muted += is_helper
        try:
            with self._variables.locals():
                self.run(body)
        except Leave as leave:
            if str(leave) != "return" and not is_helper:
                raise
        finally:
            self._frames.pop()
            shell.remarks.muted -= is_helper
            shell.scope.arguments, shell.function, shell.line, missed = before
        if is_helper and shell.remarks.missed > missed:
            shell.remark(f"dropped {quoted(text)}")
        return None

    def starts_jobs(self, node: Node, depth: int = 0) -> bool:
        """By its syntax alone."""
        if node.type != "command":
            return any(self.starts_jobs(child, depth) for child in node.named_children)
        parts = [source(one) for one in node.named_children if one.type != "variable_assignment"]
        if parts and parts[0] in self.functions:
            return depth < _MAX_DEPTH // 4 and self.starts_jobs(self.functions[parts[0]], depth + 1)
        return bool(parts) and is_job(
            [text_of(word) or "" for word in without_wrappers(list(map(plain, parts)))[0]]
        )

    def _evaluate(self, words: list[Word]) -> bool | None:
        """Parses the words as a line of the script. What they do not spell out goes through variables."""
        shell, parts = self._shell, list[str]()
        for piece in (piece for word in words for piece in (*word, Piece(" "))):
            if piece.hole or piece.text is None:
                shell.set(name := f"_piece_{len(parts)}_{self._evaluating}", (piece,))
                parts.append(f"${{{name}}}")
            else:
                parts.append(piece.text)
        root = parse("".join(parts))
        if root.has_error or self._evaluating > _MAX_DEPTH:
            shell.remark("dropped a command that is put together from text, and is not valid bash")
            return None
        self._evaluating += 1
        try:
            return self.run(root)
        finally:
            self._evaluating -= 1
