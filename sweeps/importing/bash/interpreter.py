"""Walks a script's statements as bash would, and notes the jobs in place of starting them."""

import contextlib
import re
from collections.abc import Iterable

from tree_sitter import Node

from ..calls import Call, Environment, chooses_environment, is_job, is_wrapper, without_wrappers
from ..shell import Leave, Piece, Shell, Word, plain, quoted, text_of, texts_of
from .arithmetic import is_true
from .branches import SILENT, Branches, holds
from .expansion import Expander
from .loops import Loops
from .runners import read_parallel
from .syntax import parse, source
from .variables import Variables, take_here_document

_NOT_WORDS = ("variable_assignment", "file_redirect", "herestring_redirect")
_LEAVING = ("break", "continue", "return", "exit")
_MAX_DEPTH = 20
_OPTIONS = re.compile(r'(?s)^while +getopts |^while .*\bshift\b|^for \w+ in "?\$[@*]"?\W+do\s+(?:case|if) ')


class Interpreter:
    """Runs statements and functions, and collects the jobs in `calls`."""

    def __init__(self, shell: Shell, allocated: int | None, task_count: int | None) -> None:
        self._shell, self._allocated, self._task_count = shell, allocated, task_count
        self._expander = Expander(shell)
        self._variables = Variables(shell)
        self.functions: dict[str, Node] = {}
        self.calls: list[Call] = []
        self.takes_calls = True
        self.loops = Loops(shell, self.run_all, self.functions)
        self._branches = Branches(shell, self.run_all, self.calls)
        self._frames: list[tuple[object, str]] = []
        self._evaluating = 0

    def run_all(self, nodes: Iterable[Node]) -> bool | None:
        status: bool | None = True
        for node in (node for node in nodes if node.is_named and node.type != "comment"):
            status = self.run(node)
        return status

    def run(self, node: Node) -> bool | None:
        """Runs one statement. Returns whether it succeeds, or None when that cannot be known."""
        shell, text = self._shell, source(node)
        shell.line = shell.line if self._evaluating else node.start_point.row + 1
        self.loops.count_statement()
        if node.type == "compound_statement" and text.startswith("(("):
            return is_true(text[2:-2], shell)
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
                return self._branches.run_list(node)
            case "if_statement" | "elif_clause":
                self._branches.run_if(node.children, [])
            case "case_statement":
                self._branches.run_case(node)
            case "for_statement" | "while_statement" if self._reads_options(node):
                shell.remark("took the script as run without options, so their defaults stand")
            case "for_statement" | "c_style_for_statement" | "while_statement":
                self.loops.run(node)
            case "redirected_statement":
                return self._redirected(node)
            case "subshell":
                with shell.own_scope(), contextlib.suppress(Leave):
                    self.run_all(node.children)
            case "pipeline":
                self.run_all(node.children)
                return None
            case _:
                return self.run_all(node.children)
        return True

    def _reads_options(self, loop: Node) -> bool:
        """Whether the loop only goes through the script's own arguments."""
        is_own = self._shell.scope.arguments is None or not self._frames
        return is_own and bool(_OPTIONS.search(source(loop))) and not self.starts_jobs(loop)

    def _redirected(self, node: Node) -> bool | None:
        body, before = node.child_by_field_name("body"), len(self.calls)
        if body and take_here_document(body, node, self._expander, self._shell):
            return True
        status = self.run(body) if body else True
        prints = body and body.type == "command" and source(body).startswith(("echo", "printf"))
        for redirect in node.children_by_field_name("redirect"):
            if "<" in source(redirect)[:2] or len(self.calls) > before or prints:
                self._shell.remark(f"dropped {quoted(source(redirect))}", redirect.start_point.row + 1)
        return status

    def _command(self, node: Node) -> bool | None:
        shell, text = self._shell, source(node)
        parts = [one for one in node.named_children if one.type not in _NOT_WORDS]
        name = source(parts[0]) if parts else ""
        if name in SILENT or (name == "set" and " -- " not in text):
            return True
        if re.fullmatch(r"[\w.-]+", name) and not (self._acts(name) or is_job(list(map(source, parts)))):
            hint = ", which bash would run as a command: is a backslash missing above?" * name.startswith("-")
            hint += ": import the script that it submits, and make its arguments axes" * (name == "sbatch")
            shell.remark(f"dropped {quoted(text)}{hint}")
            return False if name == "false" else None
        words, wrappers = without_wrappers(self._expander.words(parts))
        texts, env = texts_of(words), self._own_variables(node, wrappers)
        if not words:
            return True
        if texts[0] in self.functions:
            return self.call_function(texts[0], words[1:], text)
        if texts[0] == "eval" or (texts[0] in ("bash", "sh") and texts[1:2] == ["-c"]):
            return self._evaluate(words[1:] if texts[0] == "eval" else words[2:3])
        if texts[0] == "parallel" and (found := read_parallel(words)):
            with shell.own_scope():
                self.loops.run_nested(node.id, found[1], lambda: self._evaluate(found[0]))
            return None
        if texts[0] in _LEAVING:
            raise Leave(texts[0])
        if texts[0] == "read":
            fed = next((one for one in node.named_children if one.type == "herestring_redirect"), None)
            line = text_of(self._expander.word(fed.named_children[-1])) if fed else None
            return self._variables.read(texts[1:], line, text_of(env["IFS"][1]) if "IFS" in env else None)
        if self._variables.run_builtin(texts[0], words[1:]):
            return True
        if self.takes_calls and is_job(texts):
            self._note_call(text, words, env, is_spread="srun" in texts_of(wrappers))
            if wrappers:
                fix = ": set `python` to that environment's interpreter" * chooses_environment(wrappers)
                shell.remark(f"dropped {quoted(' '.join(text_of(word) or '...' for word in wrappers))}{fix}")
        else:
            shell.remark(f"dropped {quoted(text)}")
        return None

    def _own_variables(self, command: Node, wrappers: list[Word]) -> Environment:
        """Those that are set for this command alone: before it, or among the arguments of `env`."""
        line, env = self._shell.line, {}
        for one in (one for one in command.named_children if one.type == "variable_assignment"):
            env[source(one.children[0])] = line, self._expander.word(one.child_by_field_name("value"))
        for word in wrappers:
            if word and (match := re.match(r"([A-Z_]\w*)=", word[0].text or "")):
                env[match[1]] = line, (*plain(match.string[match.end() :]), *word[1:])
        return env

    def _acts(self, name: str) -> bool:
        own = ("eval", "parallel", "bash", "sh", *_LEAVING, *Variables.BUILTINS)
        return name in own or name in self.functions or is_wrapper(name)

    def _note_call(self, text: str, words: list[Word], env: Environment, is_spread: bool) -> None:
        shell, scope, loops = self._shell, self._shell.scope, self.loops
        values = {name: (line, shell.get(name)) for name, line in scope.exported.items()}
        env = {name: (line, word) for name, (line, word) in values.items() if word is not None} | env
        frame, label = self._frames[-1] if self._frames else (object(), "")
        where = (scope.folder, loops.values, loops.outermost or frame, label, shell.function)
        tasks = self._task_count if is_spread else None
        self.calls.append(Call(shell.line, text, words, env, *where, tasks, self._allocated, {**scope.files}))
        loops.count_job()

    def call_function(self, name: str, arguments: list[Word], text: str) -> bool | None:
        """Runs a function of the script. Of one that starts no job, only the call is listed as dropped."""
        shell, body = self._shell, self.functions[name]
        if len(self._frames) > _MAX_DEPTH:
            fix = "Import a script without that."
            raise shell.refusal(f"the function {name} calls itself without end", fix)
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
        """Whether the syntax alone shows a job in it, or in a function that it calls."""
        if node.type != "command":
            return any(self.starts_jobs(child, depth) for child in node.named_children)
        parts = [source(one) for one in node.named_children if one.type != "variable_assignment"]
        if parts and parts[0] in self.functions:
            return depth < _MAX_DEPTH // 4 and self.starts_jobs(self.functions[parts[0]], depth + 1)
        return bool(parts) and is_job(texts_of(without_wrappers(list(map(plain, parts)))[0]))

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
