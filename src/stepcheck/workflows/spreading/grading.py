"""Where recorded traces are graded: here if they are few, else on every core, or on a Dask cluster."""

import os
import sys
import threading
from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import chain, islice

from stepcheck.workflows.shard_grading import GradedShard, Piece, ShardGrader
from stepcheck.workflows.spreading.crew import in_order

SHARD = 100
# Fewer shards than this are graded before other processes have started.
_SHARDS_WORTH_A_FORK, _SHARDS_WORTH_A_SPAWN = 3, 12
# One process stores the results, and can't keep up with more.
_MOST_USEFUL_WORKERS = 8


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(usable, _MOST_USEFUL_WORKERS)


def graded_shards(
    task: ShardGrader, pieces: Iterable[Piece], workers: int | None, scheduler: str | None, stop: threading.Event
) -> Generator[GradedShard, None, None]:
    """Without `workers` nothing is spawned, since a spawned process runs the caller's main script again."""
    each = iter(pieces)
    shards = iter(lambda: [] if stop.is_set() else list(islice(each, SHARD)), [])
    if scheduler:
        from stepcheck.workflows.spreading.cluster import Cluster

        with closing(Cluster(task, scheduler)) as cluster:
            yield from in_order(cluster, shards, stop)
        return
    # A fork starts at once, but copies the locks that other threads hold, and the connections that checks opened.
    fork = sys.platform == "linux" and threading.active_count() == 1 and not task.suite.checks
    count, enough = workers or (cores() if fork else 1), _SHARDS_WORTH_A_FORK if fork else _SHARDS_WORTH_A_SPAWN
    first = list(islice(shards, enough if count > 1 and not task.for_a_judge else 0))
    if len(first) < enough:
        yield from map(task, chain(first, shards))
        return
    from stepcheck.workflows.spreading.cores import Cores

    with closing(Cores(task, count, fork=fork)) as crew:
        yield from in_order(crew, chain(first, shards), stop)
