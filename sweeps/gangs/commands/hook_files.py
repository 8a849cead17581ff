"""The coordinator's end of the hooks' protocol, on one node."""

import json
import os
import shutil
import signal
from pathlib import Path

from ...core.durability import write_json
from ...core.signals import ENDING
from ...own import ROOT
from ...scripts.hooks import REPORTS_VARIABLE, signals, sitecustomize
from ...scripts.hooks.protocol import FOLDER_VARIABLE, HookFolder, HookSettings, Message

_ENDING = {*ENDING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU}
"""Those by which people and schedulers ask a script to end."""


class HookFiles:
    """Makes the folder at `path`, for one attempt. Unless hooks `report`, no framework is hooked."""

    def __init__(self, path: Path, settings: HookSettings, report: bool) -> None:
        self._report = report
        self._folder, self._site = HookFolder(path), path / "site"
        self._site.mkdir()
        shutil.copy(sitecustomize.__file__, self._site)
        self._folder.settings.write_text(json.dumps(vars(settings)))
        self._folder.messages.touch()
        self.offset = 0

    def variables(self, python_path: str) -> dict[str, str]:
        """Those that put the hooks into a Python process, given the `PYTHONPATH` that it would have."""
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self._site), python_path])),
            "SWEEP_PACKAGE": str(ROOT / "sweeps"),
            FOLDER_VARIABLE: str(self._folder.path),
            REPORTS_VARIABLE: "1" * self._report,
            signals.FILE_VARIABLE: str(self._folder.signals),
        }

    def was_signalled(self) -> bool:
        """Once the command has ended: whether a script in it has handled such a signal, or died of one."""
        file = self._folder.signals
        has_handled = file.exists() and not _ENDING.isdisjoint(file.read_bytes())
        return has_handled or any(file.parent.glob(f"{file.name}-running-*"))

    def read(self) -> list[Message]:
        """The messages that are new."""
        with self._folder.messages.open("rb") as file:
            file.seek(self.offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self.offset += sum(map(len, lines))
        return list(map(Message.from_line, lines))

    def answer(self, question: str, answer: object) -> None:
        write_json(self._folder.answer(question), answer, is_disposable=True)

    def want_save(self, is_wanted: bool) -> None:
        self._folder.save_wanted.touch() if is_wanted else self._folder.save_wanted.unlink(missing_ok=True)

    def save_to(self, folder: Path) -> None:
        self._folder.save_to.write_bytes(os.fsencode(folder))

    def note_trained(self) -> None:
        self._folder.has_trained.touch()

    def remove(self) -> None:
        shutil.rmtree(self._folder.path, ignore_errors=True)
