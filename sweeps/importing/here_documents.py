"""The two uses of a here-document that shape a job: `read -d '' name <<END` and `cat > file <<END`."""

import posixpath
import re

from tree_sitter import Node

from .expansion import Expander, source
from .shell import Shell, Word, plain, quoted, stripped, text_of
from .syntax import parse, walk


def take_here_document(command: Node, statement: Node, expander: Expander, shell: Shell) -> bool:
    """False if the statement is neither, or its text cannot be read."""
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
