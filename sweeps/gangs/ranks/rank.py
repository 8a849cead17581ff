"""One rank of a gang: loads the trainable, runs it for a trial, and carries its reports."""

import dataclasses
import faulthandler
import gc
import importlib
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ...core import signals
from ...core.evaluations import EvaluationPlan, Timing
from ...core.faults import Fault, fault_of
from ...core.messages import Ended, Entry, Returned, Saved
from ...core.scoring.curve import Report
from ...core.source_file import import_file
from ...core.trial import Save, Trial, TrialEnded
from ...store.trial_folder import TrialFolder
from ..own_mlflow import WarmMlflow
from ..rank_messages import Reply, Reported, Start
from .state import RankState
from .torch_internals import WarmProcessGroup

_USUAL_THRESHOLDS = gc.get_threshold()
_OBJECTS_WHILE_STARTING = 1_000_000
"""Until the first report, most new objects belong to imports, and looking for garbage among them is slow."""


class Rank:
    def __init__(self, coordinator: "Connection[Any, Any]") -> None:
        self._coordinator = coordinator
        self._rank, self._world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self._function: Callable[..., object] | None = None
        self._group, self._mlflow = WarmProcessGroup(), WarmMlflow(self._rank)
        self.state, self._modules = RankState(), 0
        self._stopped = self._is_trial_frozen = False
        if not gc.get_freeze_count():  # the forkserver has frozen its imports
            gc.set_threshold(_OBJECTS_WHILE_STARTING)
        faulthandler.enable()
        faulthandler.register(signal.SIGUSR1)

    def end_imports(self) -> None:
        """Hides what has been imported from the collector, which then runs as often as usual."""
        gc.freeze()
        gc.set_threshold(*_USUAL_THRESHOLDS)

    def begin(self, start: Start) -> None:
        """Readies this process for a trial: its log, its signals, its MLflow store and its generators."""
        self._folder = TrialFolder(Path(start.assignment.dir))
        with self._folder.log(self._rank).open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        if not start.stays_warm:  # a fork has the handlers of a process that only passes signals on
            signals.leave_to_the_driver()
            faulthandler.unregister(signal.SIGUSR1)
            faulthandler.register(signal.SIGUSR1)
        self._group.begin_trial(start.rendezvous)
        self._mlflow.begin_trial(self._folder)
        self.state.trial_seed = int(start.assignment.id[:8], 16)
        self.state.seed()

    def run(self, start: Start, on_loaded: Callable[[object], None] = lambda function: None) -> Ended:
        """Runs the trial that has begun. `on_loaded` gets the user's function before it is called."""
        self._stopped, returned = False, Returned()
        try:
            if self._function is None:
                self._function = _load(start.entry)
                self.state.remember()
                on_loaded(self._function)
            arguments = [self._trial(start), *([start.assignment.inputs] if start.entry.task else [])]
            if start.stays_warm:
                with self.state.trial():
                    self._mlflow.begin_trial(self._folder)
                    returned = Returned.of(self._function(*arguments))
            else:
                returned = Returned.of(self._function(*arguments))
        except TrialEnded:
            ended = Ended(stopped=True)
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                ended = Ended(stopped=self._stopped)
            else:
                traceback.print_exception(
                    type(error), error, error.__traceback__ and error.__traceback__.tb_next
                )
                summary = f"{type(error).__name__}: {error}".strip(": \n").splitlines()[0][:500]
                ended = Ended(error=summary, is_retryable=self._function is not None, fault=_fault(error))
        else:
            ended = Ended(stopped=self._stopped)
        self._mlflow.end_trial(self._folder)
        self.state.flush()
        if self._is_trial_frozen:
            self._is_trial_frozen, self._modules = False, 0
            gc.unfreeze()
        return dataclasses.replace(ended, returned=returned)

    def run_warm(self, start: Start) -> Ended:
        """Runs a trial in a process that is to run further ones."""
        self.begin(start)
        ended = self.run(start)
        is_reusable = self.state.is_reusable(self._folder.path, self._folder.log(self._rank))
        return dataclasses.replace(ended, needs_new_ranks=not is_reusable)

    def collect_garbage(self) -> None:
        gc.collect()
        if len(sys.modules) > self._modules:  # keeps the next collections from walking what was imported
            self._modules = len(sys.modules)
            gc.freeze()

    def _trial(self, start: Start) -> Trial:
        assignment = start.assignment
        return Trial(
            id=assignment.id,
            params=assignment.params,
            rank=self._rank,
            world_size=self._world_size,
            dir=Path(assignment.dir),
            restore_dir=Path(assignment.restore) if assignment.restore else None,
            layout=assignment.layout,
            device=start.device,
            objective=assignment.curve.objective,
            _deliver=self._deliver,
            _step=assignment.curve.step,
            _stops=assignment.save_at,
            evaluations=assignment.evaluations,
            ask_for_evaluations=self._ask_for_evaluations,
        )

    def _ask_for_evaluations(self, timing: Timing) -> EvaluationPlan:
        self._coordinator.send(timing)
        plan: EvaluationPlan = self.receive()
        return plan

    def _deliver(self, report: Report, save: Save | None) -> None:
        if gc.get_threshold()[0] == _OBJECTS_WHILE_STARTING:
            self._is_trial_frozen = True
            self.end_imports()
        if not self._stopped:  # a function that swallows the exception gets it again at each report
            self._coordinator.send(Reported(report, save is not None))
            reply: Reply = self.receive()
            if reply.save_to and save:
                save(Path(reply.save_to))
                self._coordinator.send(Saved(report.step))
                reply = self.receive()
            self._stopped = reply.stop
        if self._stopped:
            raise TrialEnded

    def receive(self) -> Any:
        try:
            return self._coordinator.recv()
        except (EOFError, OSError):
            os._exit(1)


def _fault(error: BaseException) -> Fault | None:
    """From all lines of the message, since NCCL gives its reason last, and from what it was raised `from`."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    return fault_of("".join(line for one in chain for line in traceback.format_exception_only(one)))


def _load(entry: Entry) -> Any:
    """The trainable's function."""
    if entry.task:
        from ...own.trainables import TASKS

        return TASKS[entry.task].train
    sys.path[:0] = entry.path
    if entry.pickled:
        sys.argv[:] = entry.argv or sys.argv
        return pickle.loads(entry.pickled)
    if entry.module:
        return getattr(importlib.import_module(entry.module), entry.function)
    assert entry.file
    sys.argv[0] = entry.file
    return getattr(import_file(Path(entry.file)), entry.function)
