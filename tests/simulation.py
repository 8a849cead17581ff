"""The real driver and sweep folder, with gangs that only pretend to train. It needs no Ray."""

import random
import time

from sweeps import Results
from sweeps.core.hardware import Hardware
from sweeps.core.messages import AtRung, Ended, Order, Placed, Saved
from sweeps.core.scoring.curve import Report
from sweeps.driver.observer import PlainObserver
from sweeps.driver.run import RunOptions
from sweeps.scheduling.run import opened
from sweeps.store.checkpoints import checkpoint_key
from sweeps.store.folder import SweepFolder
from sweeps.tracking.mirror import mirrors_of


class Watcher(PlainObserver):
    def __init__(self):
        self.notes, self.states = [], {}

    def note(self, text):
        self.notes.append(text)

    def update(self, trial):
        own = self.states.setdefault(trial.id, [])
        own += [trial.state] * (own[-1:] != [trial.state])


class Simulation:
    """`loss(params, step)` may give all metrics as a dict, and `fault(assignment, step)` an Ended."""

    def __init__(
        self, sweep, folder="sim", gangs=1, loss=None, fault=None, save=(10, 0.0), hardware=None, seed=0
    ):
        self.plan = sweep._plan(hardware or Hardware(({"CPU": gangs},)), None, to_run=True)
        self.folder, self.gangs, self.watcher = SweepFolder(folder), gangs, Watcher()
        self.loss = loss or (lambda params, step: params["x"] + 1 / step)
        self.fault, self.save, self.random = (
            fault or (lambda assignment, step: None),
            save,
            random.Random(seed),
        )
        self.assignments, self.steps, self.rounds, self.idled = [], 0, 0, False

    def run(self, turns=None, in_step=False, is_killed=True, **options):
        """After `turns`, the driver `is_killed` and records nothing more, or else gets Ctrl-C.

        In a turn one gang takes a step, or with `in_step` all do.
        """
        with opened(self.plan, self.folder, self.watcher, RunOptions(**options)) as controller:
            self.controller, self.store, busy = controller, controller.registry.store, {}
            while not self.controller.is_done:
                for gang in set(range(self.gangs)) - busy.keys():
                    reserved = (self.controller.reserve(shape) for shape in list(self.controller.demand()))
                    if chosen := next(filter(None, reserved), None):
                        if not (assignment := self.controller.start(chosen.id, gang)):
                            continue
                        self.assignments.append(assignment)
                        busy[gang] = self._train(assignment)
                        self.controller.handle(chosen.id, [Placed([], 0, "", is_warm=True)])
                self.idled |= len(busy) < self.gangs and bool(self.controller.demand())
                if turns is not None and (turns := turns - 1) < 0:
                    if is_killed:
                        self.controller.abandon = lambda: None
                        break
                    self.controller.interrupt()
                self.rounds += 1
                for gang in sorted(busy) if in_step or not busy else [self.random.choice(sorted(busy))]:
                    if not next(busy[gang], False):
                        del busy[gang]
                self.controller.tick({})
        return Results.load(self.folder.path)

    @property
    def sampler_study(self):
        return self.controller.queue._sampler._own.study

    def run_mirrored(self, place=0):
        """With MLflow's mirror, or at place 1 that of `storage.study`."""
        mirror = mirrors_of(self.plan, self.folder, self.watcher.note)[place]
        results = self.run(mirrors=[mirror])
        mirror.finish_soon(results)
        mirror.wait(float("inf"))
        return results

    def _report(self, assignment, step, total):
        value = self.loss(assignment.params, step)
        return Report(step, total, value if isinstance(value, dict) else {"loss": value}, time=time.time())

    def _train(self, assignment):
        def send(*events):
            return self.controller.handle(assignment.id, events)

        curve, ended = assignment.curve, Ended()
        total = assignment.params.get("total") or assignment.params.get("steps") or 20
        if assignment.checkpoint and (damage := self.store.damage(assignment.id, assignment.checkpoint)):
            send(Ended(stopped=True, damaged_checkpoint=damage))
            return
        for step in range(curve.step + 1, total + 1):
            if failure := self.fault(assignment, step):
                ended = failure
                break
            self.steps += 1
            report = self._report(assignment, step, total)
            is_rung = curve.add(report) and step < total and self.controller.queue.policy.prunes
            order = send(report, *[AtRung(bool(self.save))] * bool(is_rung))
            if self.save and (order in (Order.PAUSE, Order.SUSPEND) or step in (total, *assignment.save_at)):
                (folder := self.store.local(key := checkpoint_key(assignment.id, step))).mkdir(parents=True)
                (folder / "weights").write_text(str(assignment.params))
                send(Saved(step, *self.save, self.store.checksums(key)))
            if curve.divergence or (order not in (None, Order.CONTINUE) and step < total):
                ended = Ended(stopped=True)
                break
            if step < total:
                yield True
        send(ended)
