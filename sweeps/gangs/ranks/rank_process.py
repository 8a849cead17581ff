"""A rank's process. It runs one trial after another: in itself if it stays warm, and else each in a child."""

import json
import os
import sys
from multiprocessing.connection import Client
from typing import NoReturn

from ...core import signals
from ..rank_messages import Start
from .rank import Rank
from .trial_process import ForkingRank


def serve() -> NoReturn:
    address = json.loads(sys.argv[1])
    key = bytes.fromhex(os.environ.pop("SWEEP_GANG_KEY"))
    del sys.argv[1:]
    signals.leave_to_the_driver()
    coordinator = Client(address if isinstance(address, str) else tuple(address), authkey=key)
    rank = Rank(coordinator)
    coordinator.send(int(os.environ["RANK"]))
    start: Start = rank.receive()
    if start.stays_warm:
        while True:
            coordinator.send(rank.run_warm(start))
            rank.collect_garbage()
            start = rank.receive()
    forking = ForkingRank(coordinator, rank)
    while True:
        coordinator.send(forking.run(start))
        start = rank.receive()
