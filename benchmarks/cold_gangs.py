"""The `sweep` command, with every gang released after one attempt at a trial."""

from sweeps.cli import main
from sweeps.scheduling.gang_pool import GangPool
from sweeps.scheduling.scheduler import SweepScheduler

if __name__ == "__main__":
    tick = SweepScheduler._tick

    def release_and_tick(scheduler: SweepScheduler) -> None:
        pool: GangPool = scheduler._pool
        for gang in pool.idle().elements():
            pool.release(gang)
        tick(scheduler)

    SweepScheduler._tick = release_and_tick
    main()
