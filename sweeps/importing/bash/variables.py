"""The statements that change a shell's variables or its folder, or that write a file for a job."""

import contextlib
import copy
import posixpath
import re
from collections.abc import Iterator

from tree_sitter import Node

from ..shell import PLACEHOLDER, Piece, Shell, Word, plain, quoted, stripped, text_of, texts_of
from .arithmetic import calculate
from .expansion import Expander
from .syntax import parse, source, walk


class Variables:
    """Carries out assignments, declarations, and the built-in commands that do the like."""

    BUILTINS = ("cd", "let", "shift", "set", "read")

    def __init__(self, shell: Shell) -> None:
        self._shell, self._expander = shell, Expander(shell)
        self._hidden: list[dict[str, dict[str, Word] | None]] = []

    def run(self, node: Node) -> None:
        shell, keyword = self._shell, node.children[0].type
        if node.type == "variable_assignment":
            self._assign(node)
            return
        if node.type == "unset_command":
            shell.remark(f"dropped {quoted(source(node))}")
        for child in (child for child in node.named_children if not source(child).startswith("-")):
            name = re.split(r"[\[+=]", source(child))[0]
            if keyword == "unset":
                shell.scope.variables[name] = {}
                continue
            if keyword == "local" and self._hidden:
                self._hidden[-1].setdefault(name, copy.copy(shell.scope.variables.get(name)))
            if child.type == "variable_assignment":
                self._assign(child)
            if keyword == "export" or " -x " in source(node):
                shell.scope.exported[name] = shell.line

    def _assign(self, node: Node) -> None:
        shell, value = self._shell, node.child_by_field_name("value")
        name, _, index = source(node.children[0]).removesuffix("]").partition("[")
        appends, shell.assigning = node.children[1].type == "+=", name if _is_one_expansion(value) else None
        items = dict(shell.scope.variables.get(name, {}))
        if value and value.type == "array":
            items = items if appends else {}
            for word in self._expander.words(value.named_children):
                keyed = re.fullmatch(r"\[([^\]]+)\]=(.*)", text_of(word) or "")
                items[keyed[1] if keyed else str(len(items))] = plain(keyed[2]) if keyed else word
        else:
            word, number = self._expander.word(value), calculate(index, shell) if index else None
            if PLACEHOLDER.fullmatch(text := text_of(word) or ""):
                word = (shell.unknown(text, f"{name} is the placeholder"),)
            key = (number.text or "0") if number else index.strip("\"'") or "0"
            items[key] = (*items.get(key, ()), *word) if appends else word
        shell.scope.variables[name], shell.assigning = items, None

    def run_builtin(self, name: str, arguments: list[Word]) -> bool:
        """Runs the command if it is one of `BUILTINS`, and says whether it is."""
        scope, texts = self._shell.scope, texts_of(arguments)
        if name == "cd" and arguments:
            is_inner = scope.folder and texts[0] and not texts[0].startswith("/")
            scope.folder = (*scope.folder, Piece("/"), *arguments[0]) if is_inner else arguments[0]
        elif name == "let":
            calculate(",".join(texts), self._shell)
        elif name == "shift" and scope.arguments is not None:
            scope.arguments = scope.arguments[int(texts[0]) if texts and texts[0].isdecimal() else 1 :]
        elif name == "set" and "--" in texts:
            scope.arguments = arguments[texts.index("--") + 1 :]
        return name in self.BUILTINS

    def read(self, arguments: list[str], line: str | None, separators: str | None) -> bool | None:
        """Runs bash's `read`. `line` is that of a `<<<`, if there is one."""
        shell, names = self._shell, [text for text in arguments if text.isidentifier()]
        pattern = f"[{re.escape(separators)}]" if separators else r"\s+"
        is_array = any(re.fullmatch(r"-\w*a\w*", text) for text in arguments)
        fields = re.split(pattern, (line or "").strip(), maxsplit=0 if is_array else len(names) - 1 or -1)
        for place, name in enumerate(names):
            if line is None:
                shell.set(name, (shell.unknown(f"read {name}", name=name),))
            else:
                own = fields if is_array else [*fields[place:], ""][:1]
                shell.scope.variables[name] = {str(key): plain(field) for key, field in enumerate(own)}
        return None if line is None else True

    @contextlib.contextmanager
    def locals(self) -> Iterator[None]:
        """Undoes the `local` declarations of a function's call at its end."""
        self._hidden.append({})
        try:
            yield
        finally:
            variables = self._shell.scope.variables
            for name, items in self._hidden.pop().items():
                variables.pop(name, None)
                variables |= {} if items is None else {name: items}


def _is_one_expansion(value: Node | None) -> bool:
    """Only then is what cannot be known in it the variable's whole value, and named after it."""
    if value is None or value.type not in ("concatenation", "string"):
        return True
    inner = [child for child in value.children if child.type != '"']
    return len(inner) == 1 and source(inner[0]) == source(value).strip('"')


def take_here_document(command: Node, statement: Node, expander: Expander, shell: Shell) -> bool:
    """Runs `read -d '' name <<END` or `cat > file <<END`. False for any other, or an unreadable text."""
    redirects = {node.type: node for node in walk(statement)}
    document, target = redirects.get("heredoc_redirect"), redirects.get("file_redirect")
    reads = re.fullmatch(r"""(?:IFS=\S* )?read (?:-r )?-r?d ?(?:''|"")(?: -r)? (\w+)""", source(command))
    writes = source(command) == "cat" and target and re.match(r">[^>&]", source(target))
    if not (document and (reads or writes)) or (word := _text(document, expander)) is None:
        return False
    if reads:
        shell.set(reads[1], stripped(word))
        return True
    path = text_of(expander.word(target.child_by_field_name("destination"))) if target else None
    shell.remark(f"dropped the writing of {quoted(path or 'a file')}, unless it is the job's `config`")
    if path and (text := text_of(word)) is not None:
        shell.scope.files[posixpath.normpath(path)] = text
    return True


def _text(redirect: Node, expander: Expander) -> Word | None:
    """The text that `<<END` feeds in. None if it cannot be read."""
    parts = {child.type: child for child in redirect.children}
    if "heredoc_body" not in parts or "heredoc_end" not in parts:
        return None
    start = redirect.start_byte
    body = (redirect.text or b"")[: parts["heredoc_end"].start_byte - start].decode().partition("\n")[2]
    body = re.sub(r"(?m)^\t+", "", body) if "<<-" in parts else body
    if re.search(r"""['"\\]""", source(parts["heredoc_start"])):
        return plain(body)
    escaped = body.replace('"', '\\"')
    root = parse(f'text="{escaped}"')
    return None if root.has_error else expander.word(root.children[0].child_by_field_name("value"))
