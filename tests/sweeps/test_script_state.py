"""What a training has changed in a script's objects is saved, and put into the objects of a new start."""

import collections
import io
import itertools
import logging
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sweeps.scripts.hooks.object_graph import reachable
from sweeps.scripts.hooks.resuming import digest_of_rows, undone
from sweeps.scripts.hooks.script_state import Inexact, ScriptState


class Slotted:
    __slots__ = ("count",)


def script(folder="monday"):
    losses, slotted = [], Slotted()
    slotted.count = 0
    return SimpleNamespace(
        folder=folder,
        losses=losses,
        also_losses=losses,
        slotted=slotted,
        window=collections.deque(maxlen=2),
        seen=set(),
        means=[torch.zeros(2) for _ in range(100)],
        weights=np.zeros(3),
        generators=[random.Random(0), np.random.default_rng(0), np.random.RandomState(0), torch.Generator()],
        late=None,
        doomed=1,
        cycle=itertools.cycle([1, 2]),
        lines=itertools.count(1),
    )


def train(own):
    own.losses.append(0.5)
    own.slotted.count += 1
    own.window.extend([1, 2, 3])
    own.seen.add("a")
    own.means[99].data += 1
    own.weights[1] = 2
    own.late = SimpleNamespace(mean=own.means[99], total=torch.ones(()))
    own.log = logging.getLogger("own")
    del own.doomed
    draws(own)


def draws(own):
    return [one.random() for one in own.generators[:3]] + [float(torch.rand((), generator=own.generators[3]))]


def state_of(own):
    return ScriptState(lambda: reachable({"own": own}), reachable({"own": own}))


def carry(state, to):
    state.save(file := io.BytesIO(), [], is_strict=True)
    new = state_of(to)
    new.load(io.BytesIO(file.getvalue()), is_strict=True)[0].apply()
    new.check_unchanged()


def test_what_changed_comes_back_in_place_and_the_rest_stays_as_the_new_start_made_it():
    first, second = script(), script("tuesday")
    state, losses = state_of(first), second.losses
    train(first)
    assert (next(first.lines), next(first.lines)) == (1, 2)
    carry(state, second)
    assert next(second.lines) == 3
    assert (second.folder, losses, second.slotted.count, second.seen) == ("tuesday", [0.5], 1, {"a"})
    assert (list(second.window), second.means[99].tolist(), list(second.weights)) == (
        [2, 3],
        [1, 1],
        [0, 2, 0],
    )
    assert second.also_losses is losses and second.late.mean is second.means[99]
    assert (hasattr(second, "doomed"), hasattr(second, "log"), second.late.total) == (False, False, 1)
    assert draws(second) == draws(first)


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda own: [next(own.cycle) for _ in range(3)], "own.cycle"),
        (lambda own: setattr(own, "late", [torch.ones(2), (one for one in "a")]), r"own.late\[0\]"),
    ],
)
def test_what_decides_a_run_and_cannot_be_saved_is_named(change, path):
    state = state_of(own := script())
    change(own)
    with pytest.raises(Inexact, match=f"`{path}`, which cannot be saved"):
        carry(state, script())


def test_a_tensor_that_the_start_of_the_training_made_from_the_weights_comes_back():
    def begun(weight):
        own = script()
        earlier, own.anchor = reachable({"own": own}), torch.tensor([weight])
        return own, ScriptState(lambda: reachable({"own": own}), earlier)

    (_, first), (own, second) = begun(1.0), begun(2.0)
    first.save(file := io.BytesIO(), [], is_strict=True)
    second.load(io.BytesIO(file.getvalue()), is_strict=True)[0].apply()
    assert own.anchor.tolist() == [1.0]


def test_a_look_at_the_script_is_undone_and_what_cannot_be_is_named():
    own = script()
    with undone(reachable({"own": own})) as left:
        train(own)
        next(own.cycle)
    assert (own.losses, own.late, own.doomed, own.means[99].sum(), left) == ([], None, 1, 0, ["own.cycle"])
    assert draws(own) == draws(script())


def test_the_digest_of_rows_tells_a_label_and_an_order_apart():
    def rows(label=0, order=1):
        return [{"x": torch.tensor([n]), "text": f"{n}", "label": label * (n == 77)} for n in range(100)][
            ::order
        ]

    assert digest_of_rows(rows()) == digest_of_rows(rows(), 100)
    assert len({digest_of_rows(one) for one in (rows(), rows(label=1), rows(order=-1), [])}) == 4
