"""The thread pool, and helper processes. Results come back in task order, so the thread count changes no bit."""

import atexit
import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

FIRST_PROCESS = os.getpid()  # any other that holds this module is a fork of it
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


def fork_safe_lock() -> threading.RLock:
    """A lock for a module to keep. A fork waits for it, or the child could find it held by a thread that is gone."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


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


class Helper:
    """A module that calls `serve`, run in an interpreter of its own: one for each process that asks, forked ones too.

    It starts at the first request, sees the environment's variables that are `wanted`, and ends when its input does.
    """

    def __init__(self, module: str, wanted: Callable[[str], bool] = bool) -> None:
        self._module, self._wanted, self._lock = module, wanted, fork_safe_lock()
        self._processes: dict[int, Any] = {}

    def _start(self) -> Any:
        import subprocess

        variables = {name: value for name, value in os.environ.items() if self._wanted(name)}
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        # In a web server that embeds Python, `sys.executable` is the server.
        python = sys.executable if "python" in Path(sys.executable).name.lower() else f"{sys.exec_prefix}/bin/python3"
        command, pipe, folder = [python, "-P", "-Wignore", "-m", self._module], subprocess.PIPE, Path(__file__).parent
        atexit.register(self._stop)
        # Numba also reads settings from the working folder. A session of its own keeps Ctrl-C away.
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=folder, env=variables, start_new_session=True)

    def _stop(self) -> None:
        if (process := self._processes.pop(os.getpid(), None)) is not None:
            process.kill()
            process.communicate()

    def ask(self, arguments: tuple[Any, ...]) -> Any:
        with self._lock:
            process = self._processes[os.getpid()] = self._processes.get(os.getpid()) or self._start()
            try:
                pickle.dump(arguments, process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except BaseException as error:
                # Its answer would be taken for that of the next request.
                self._stop()
                if isinstance(error, EOFError | BrokenPipeError):
                    raise RuntimeError(f"The helper process {self._module} stopped before it answered.") from error
                raise


def serve(answer: Callable[..., Any]) -> None:
    """Answer a `Helper`'s requests."""
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(answer(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
