"""Timing contenders side by side, with their peak memory and accuracy from the same run."""

import gc
import signal
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil

OURS = "steepest"
_SLOW = 4  # seconds
_FAR_BEHIND = 3  # times our time
_ALIKE = 1e-6  # of an objective: a difference that no user could see


class Race(NamedTuple):
    """A job for each contender, ours under `OURS`, and the error of what a job returns: lower is better."""

    jobs: dict[str, Callable[[], Any]]
    error: Callable[[Any], float] | None = None


@dataclass(frozen=True)
class Case:
    name: str
    target: float | None  # how many times faster than the fastest peer we aim to be
    make: Callable[[], Race]  # makes the data, so that only chosen cases pay for it
    # A peer whose error is above the best by more than this share sets no bar. Ours must be as low as the bar's.
    slack: float | None = None
    # For a sweep of many cases: few repeats, no measure of memory, and a peer that is far behind is cut short.
    brief: bool = False


class Result(NamedTuple):
    seconds: float
    megabytes: float
    error: float | None


def _peak_megabytes(job: Callable[[], Any]) -> tuple[Any, float]:
    """What the job returns, and how far it raises the resident memory of this process and its children."""
    process, done = psutil.Process(), threading.Event()

    def resident() -> int:
        total = 0
        for own in (process, *children):
            try:
                total += own.memory_info().rss
            except psutil.Error:
                continue
        return total

    def watch() -> None:
        nonlocal peak, children, looks
        while not done.wait(0.002):
            looks += 1
            children = process.children(recursive=True) if looks % 25 == 0 else children
            peak = max(peak, resident())

    children, looks = process.children(recursive=True), 0
    before = peak = resident()
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        returned = job()
    finally:
        done.set()
        watcher.join()
    return returned, (max(peak, resident()) - before) / 1e6


def _timed(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measure(job: Callable[[], Any], error: Callable[[Any], float] | None, budget: float) -> Result:
    """One run to warm up, one for memory, then the best of as many as fit the budget. A slow job runs twice."""
    gc.collect()
    time.sleep(0.05)  # the last contender's threads may still be spinning
    times = [_timed(job)]
    start = time.perf_counter()
    returned, megabytes = _peak_megabytes(job)
    times.append(time.perf_counter() - start)
    spent = times[-1] * (times[-1] > _SLOW)  # the watcher takes some of a core
    while spent < budget and len(times) < 2000:
        times.append(_timed(job))
        spent += times[-1]
    return Result(min(times), megabytes, None if error is None else float(error(returned)))


class _FarBehind(BaseException):
    pass


def _cut_short(*_: Any) -> None:
    raise _FarBehind


def glance(job: Callable[[], Any], error: Callable[[Any], float] | None, patience: float = 0.0) -> Result:
    """The best of a few runs. A job that outlasts the `patience` is stopped, and has that time and no error."""
    time.sleep(0.05 if patience else 0.15)  # the threads that made the data may still be spinning
    times: list[float] = []
    while len(times) < 200 and (sum(times[1:]) < 0.04 and (len(times) < 2 or sum(times) < 1)):
        if patience and hasattr(signal, "setitimer"):
            signal.signal(signal.SIGALRM, _cut_short)
            signal.setitimer(signal.ITIMER_REAL, patience)
        try:
            start = time.perf_counter()
            returned = job()
            times.append(time.perf_counter() - start)
        except _FarBehind:
            return Result(patience, 0.0, None)
        finally:
            if patience and hasattr(signal, "setitimer"):
                signal.setitimer(signal.ITIMER_REAL, 0)
    return Result(min(times), 0.0, None if error is None else float(error(returned)))


def run(case: Case, budget: float, ours_only: bool = False) -> str:
    """The case's lines of the report."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        race = case.make()
        jobs = {name: job for name, job in race.jobs.items() if name == OURS or not ours_only}
        if case.brief:
            results = {OURS: glance(jobs.pop(OURS), race.error)}
            patience = max(_FAR_BEHIND * results[OURS].seconds, 0.5)
            results |= {name: glance(job, race.error, patience) for name, job in jobs.items()}
        else:
            results = {name: measure(job, race.error, budget) for name, job in jobs.items()}
    ours = results[OURS]
    peers = {name: result for name, result in results.items() if name != OURS}
    is_gated = case.slack is not None and ours.error is not None
    if is_gated:
        best = min(result.error for result in results.values())
        peers = {name: own for name, own in peers.items() if own.error <= best + case.slack * abs(best)} or peers
    heading = case.name
    if peers:
        bar = min(peers.values(), key=lambda result: result.seconds)
        ratio, is_worse = bar.seconds / ours.seconds, is_gated and ours.error > bar.error + _ALIKE * abs(bar.error)
        heading += (
            f": {'over ' * (bar.error is None and ours.error is not None)}{ratio:.2f}x"
            + ", at a worse objective" * is_worse
        )
        if case.target is not None:
            heading += f" (target {case.target:g}x{', MISSED' * (ratio < case.target or is_worse)})"
    lines = [heading]
    for name, result in results.items():
        error = "" if result.error is None else f"  error {result.error:.11g}"
        lines.append(f"    {name:<28}{result.seconds * 1e3:>11.3f} ms {result.megabytes:>7.0f} MB{error}")
    return "\n".join(lines)
