"""A source whose parts stay on the workers of a Dask cluster.

A pass calls the workers directly and brings back summaries. If that fails it runs as tasks, for which the
scheduler makes again whatever a lost worker held. Summaries merge in an order that the number of
parts alone decides, so where a part lies changes no bit.
"""

import asyncio
import operator
import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import cycle, groupby
from typing import Any, cast

import cloudpickle
import numpy as np

from steepest import pool
from steepest.caching import cached_property
from steepest.data.block import Block
from steepest.data.source import Merge, Part, Result, Source, State
from steepest.options.declaration import as_flags

SPAN = 64  # neighbouring parts whose summaries are merged on the cluster, when there are more than that
_MOST_PER_TASK = 8  # a task needs all its parts in memory at once
_TURNS = 4  # a shuffled scan visits each part this often, for a share of its rows
_AHEAD = 4  # parts that are made ahead of a reader

Chain = tuple[Callable[[Any], Any], ...]


class _Kept:
    """A part that tells Dask its size, so that tasks go to it and it stays where it is."""

    def __init__(self, part: Any) -> None:
        self.part = part

    def __sizeof__(self) -> int:
        buffers: list[pickle.PickleBuffer] = []
        outline = cloudpickle.dumps(self.part, 5, buffer_callback=buffers.append)
        return len(outline) + sum(buffer.raw().nbytes for buffer in buffers)


class _Job:
    """Functions to run on parts. They are pickled once, and Dask does not look inside."""

    def __init__(self, chain: Chain) -> None:
        self._pickled = cloudpickle.dumps((chain, np.geterr(), as_flags.get()))

    def run(self, parts: Sequence[Any]) -> list[Any]:
        chain, float_errors, flags = pickle.loads(self._pickled)
        as_flags.set(flags)
        # The worker's own threads each run a task.
        with pool.limit(1), np.errstate(**float_errors):
            return [reduce(lambda part, work: work(part), chain, _opened(part)) for part in parts]


def _opened(part: Any) -> Any:
    return part.part if isinstance(part, _Kept) else part


def summarise(job: _Job, *parts: Any) -> list[Any]:
    return job.run(parts)


def keep(job: _Job, part: Any) -> _Kept:
    return _Kept(job.run([part])[0])


def kept_result(work: Callable[..., Any], *arguments: Any) -> _Kept:
    with pool.limit(1):
        return _Kept(work(*arguments))


def pair(job: _Job, part: Any, value: _Kept) -> _Kept:
    return _Kept((job.run([part])[0], value.part))


def merge_span(merge: Callable[[Any, Any], Any], order: list[int], *found: list[Any]) -> Any:
    # A merge may change its first argument, which belongs to another task.
    return _merged(merge, order, pickle.loads(cloudpickle.dumps(found)))


async def answer(pickled: bytes, dask_worker: Any) -> bytes | None:
    """Run this worker's share of some calls on its threads. None asks for them again, as tasks."""
    task, calls = pickle.loads(pickled)

    async def call(keys: list[Any]) -> Any:
        parts = [dask_worker.data[key] for key in keys]
        return await asyncio.get_running_loop().run_in_executor(dask_worker.executor, task, *parts)

    try:
        own, found, threads = calls[dask_worker.address], [], dask_worker.state.nthreads
        for start in range(0, len(own), threads):
            found += await asyncio.gather(*map(call, own[start : start + threads]))
        return bytes(cloudpickle.dumps(found))
    except Exception:
        return None


def _merged(merge: Callable[[Any, Any], Any], order: list[int], found: Sequence[list[Any]]) -> Any:
    summaries = dict(zip(order, (summary for group in found for summary in group), strict=True))
    return reduce(merge, (summaries[place] for place in sorted(summaries)))


def carry(job: _Job, turns: Sequence[int | None], pickled: bytes, *parts: Any) -> bytes:
    """The state travels pickled, so that a step that changes it can be run again."""
    step, state = pickle.loads(pickled)
    for turn, part in zip(turns, parts, strict=True):
        (state,) = _Job((partial(_visit, step, state, turn),)).run(job.run([part]))
    return bytes(cloudpickle.dumps((step, state)))


def _visit(step: Callable[[Any, Any], Any], state: Any, turn: int | None, part: Any) -> Any:
    if turn is None or not isinstance(part, Block):
        return state if turn else step(state, part)
    return step(state, part.pick(np.arange(turn, len(part), _TURNS)))


class _Parts:
    """Futures, and where they were last found."""

    def __init__(self, client: Any, futures: Sequence[Any]) -> None:
        self.client, self.futures = client, futures

    @cached_property
    def homes(self) -> list[str | None]:
        for future in self.futures:
            if future.status != "finished" and future.exception() is not None:
                future.result()  # raises the error of the first part that has one
        holders = self.client.who_has(self.futures)
        return [min(holders.get(future.key, ()), default=None) for future in self.futures]

    @cached_property
    def spans(self) -> list[list[list[int]]]:
        """For each span, the places of the parts that each of its tasks takes."""
        homes, threads = self.homes, self.client.nthreads()
        spans = []
        for start in range(0, len(homes), SPAN):
            held = defaultdict(list)
            for place in range(start, min(start + SPAN, len(homes))):
                held[homes[place]].append(place)
            groups = []
            for worker, places in held.items():
                count = min(len(places), max(threads.get(worker, 1), -(-len(places) // _MOST_PER_TASK)))
                groups += [places[first::count] for first in range(count)]
            spans.append(groups)
        return spans

    def submit(self, task: Callable[..., Any], *arguments: Any, places: Sequence[int]) -> Any:
        parts = (self.futures[place] for place in places)
        return self.client.submit(task, *arguments, *parts, pure=False)

    def ask(self, task: Callable[..., Any], groups: list[list[int]]) -> list[Any]:
        """`task(*parts)` for each group of places. A direct call waits a tenth as long as a task does."""
        calls, workers = defaultdict(list), [self.homes[places[0]] for places in groups]
        for worker, places in zip(workers, groups, strict=True):
            calls[worker].append([self.futures[place].key for place in places])
        if None not in calls:
            pickled = cloudpickle.dumps((task, dict(calls)))
            answers = self.client.run(answer, pickled, workers=list(calls), on_error="ignore")
            if all(answers.get(worker) for worker in calls):
                found = {worker: iter(pickle.loads(answers[worker])) for worker in calls}
                return [next(found[worker]) for worker in workers]
        for stale in ("homes", "spans"):
            self.__dict__.pop(stale, None)
        return list(self.client.gather([self.submit(task, places=places) for places in groups]))


class ClusterSource(Source[Part]):
    """Parts held by a cluster, seen through a chain of functions."""

    def __init__(self, parts: _Parts, chain: Chain = ()) -> None:
        self._parts, self._chain = parts, chain

    @staticmethod
    def of(client: Any, futures: Sequence[Any]) -> "ClusterSource[Any]":
        return ClusterSource(_Parts(client, futures))

    @staticmethod
    def spread(client: Any, parts: Sequence[Any]) -> "ClusterSource[Any]":
        """Parts that start here, dealt out evenly: what is made of them later stays where they land."""
        slots = [worker for worker, threads in sorted(client.nthreads().items()) for _ in range(threads)]
        futures = [
            client.submit(keep, _Job(()), _Kept(part), workers=worker, allow_other_workers=True, pure=False)
            for part, worker in zip(parts, cycle(slots or [None]))
        ]
        return ClusterSource.of(client, futures)

    def __iter__(self) -> Iterator[Part]:
        job, coming = _Job(self._chain), deque[Any]()
        for place in range(len(self._parts.futures)):
            coming.append(self._parts.submit(summarise, job, places=[place]))
            if len(coming) > _AHEAD:
                yield from coming.popleft().result()
        while coming:
            yield from coming.popleft().result()

    def map(self, work: Callable[[Part], Result]) -> "ClusterSource[Result]":
        return ClusterSource(self._parts, (*self._chain, work))

    def keep(self) -> "ClusterSource[Part]":
        return self._made(keep) if self._chain else self

    def beside(self, values: Sequence[Any]) -> "ClusterSource[Any]":
        """Each part paired with its value, which travels once."""
        return self._made(pair, [_Kept(value) for value in values])

    def _made(self, task: Callable[..., _Kept], *more: Sequence[Any]) -> "ClusterSource[Any]":
        client, futures = self._parts.client, self._parts.futures
        jobs = [_Job(self._chain)] * len(futures)
        return self.of(client, client.map(task, jobs, futures, *more, pure=False))

    def reduce(self, work: Callable[[Part], Result], merge: Merge[Result] = operator.add) -> Result:
        parts, job = self._parts, _Job((*self._chain, work))
        spans = parts.spans
        orders = [[place for own in span for place in own] for span in spans]
        if len(spans) == 1:
            return cast(Result, _merged(merge, orders[0], parts.ask(partial(summarise, job), spans[0])))
        found = [[parts.submit(summarise, job, places=own) for own in span] for span in spans]
        merged = deque(
            parts.client.submit(partial(merge_span, merge, order), *futures, pure=False)
            for order, futures in zip(orders, found, strict=True)
        )
        del found  # which lets the workers drop each summary once it is merged
        summaries: Iterator[Result] = (merged.popleft().result() for _ in orders)
        return reduce(merge, summaries)

    def scan(self, step: Callable[[State, Part], State], state: State, seed: int | None = None) -> State:
        """The state goes from worker to worker. With a seed it makes several rounds, which mixes rows."""
        parts, job, count = self._parts, _Job(self._chain), len(self._parts.futures)
        visits: list[tuple[int, int | None]] = [(place, None) for place in range(count)]
        if seed is not None and count > 1:
            random = np.random.default_rng(seed)
            visits = [(place, turn) for turn in range(_TURNS) for place in random.permutation(count).tolist()]
        carried = cloudpickle.dumps((step, state))
        homes = parts.homes
        for _, run in groupby(enumerate(visits), lambda own: (homes[own[1][0]], own[0] // _MOST_PER_TASK)):
            places, turns = zip(*(visit for _, visit in run), strict=True)
            (carried,) = parts.ask(partial(carry, job, turns, carried), [list(places)])
        return cast(State, pickle.loads(carried)[1])
