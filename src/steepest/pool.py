"""The thread pool. Results come back in task order, so the thread count changes no bit."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_ALL_CORES = os.cpu_count() or 1
_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _ALL_CORES


@cache
def blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """Threads that work may use here: the least of affinity, environment, threadpoolctl and `limit`."""
    limit = _limit.get()
    if limit == 1:
        return 1
    counts = [_cores(), limit or sys.maxsize]
    for name in ("STEEPEST_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if os.environ.get(name, "").isdigit():
            counts.append(int(os.environ[name]))
    # Nobody can have set a limit through threadpoolctl without importing it.
    if "threadpoolctl" in sys.modules:
        counts += [pool.num_threads for pool in blas().lib_controllers]
    return max(1, min(counts))


@contextmanager
def limit(n_jobs: int | None) -> Iterator[None]:
    """Cap the threads in this context. Negative counts are joblib's: -1 is every core."""
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(1, _cores() + 1 + n_jobs)
    token = _limit.set(n_jobs or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_ALL_CORES, "steepest")


def _submit(work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """In the caller's context, but nested work runs inline, so that workers never wait for one another."""
    context = copy_context()
    context.run(_limit.set, 1)
    return _executor().submit(context.run, work, *arguments)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)


def in_order(work: Callable[[Task], Result], tasks: Iterable[Task], ahead: int = 1) -> Iterator[Result]:
    """Yield `work(task)` for each task, with at most one per thread, plus `ahead`, under way."""
    rest = iter(tasks)
    first = list(islice(rest, 2))
    tasks, threads = chain(first, rest), thread_count() if len(first) > 1 else 1
    if threads == 1:
        yield from map(work, tasks)
        return
    # The executor has a thread per core; a lower limit holds only if no task waits in its queue.
    window = threads + (ahead if threads >= _ALL_CORES else 0)
    running: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            if len(running) == window:
                yield running.popleft().result()
            running.append(_submit(work, task))
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])


def run_all(work: Callable[[int], Result], count: int) -> list[Result]:
    """`[work(0), ..., work(count - 1)]`. The caller works too, which saves short jobs a hand-over."""
    helpers = min(thread_count(), count) - 1 if count > 1 else 0
    if not helpers:
        return [work(index) for index in range(count)]
    results: list[Any] = [None] * count
    waiting = deque(range(count))

    def drain() -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            results[index] = work(index)

    futures = [_submit(drain) for _ in range(helpers)]
    try:
        with limit(1):
            drain()
    finally:
        waiting.clear()
        for future in futures:
            if not future.cancel():
                future.result()
    return results
