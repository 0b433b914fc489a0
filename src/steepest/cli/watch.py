"""Progress on standard error, once a run has proved to be long."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from steepest.cli import terminal
from steepest.kernels import native
from steepest.solvers import loop
from steepest.workflow.progress import Activity, listener

# Seconds before the first line and between lines: a terminal rewrites one, and a log keeps them all.
TERMINAL_PACE = (0.7, 0.1)
LOG_PACE = (2.0, 5.0)


class Watch:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._first, self._pause = TERMINAL_PACE if self._is_terminal else LOG_PACE
        self._began = time.monotonic()
        self._due = self._began + self._first
        self._what = ""
        self._compiled = False
        self._lock = threading.Lock()

    def activity(self, activity: Activity) -> None:
        if activity.share is None:
            self._what, self._began = activity.what, time.monotonic()
            if self._is_terminal:
                self._write(f"{activity.what}...", urgent=True)
            else:
                self._due = self._began + self._first
        else:
            rate = activity.rows / max(time.monotonic() - self._began, 1e-3)
            pace = f"{activity.rows:,} rows, {rate:,.0f} rows/s"
            self._write(f"{self._bar(activity.share)} {pace}{self._left(activity.share)}")

    def epoch(self, done: int, most: int, loss: float) -> None:
        if done == 1:
            self._began = time.monotonic()
        left = self._left((done - 1) / max(most - 1, 1), "at most ")
        self._write(f"{self._bar(done / most)} epoch {done:,} of {most:,}, loss {loss:.6g}{left}")

    def compiling(self) -> None:
        with self._lock:
            if not self._compiled:
                self._compiled = True
                terminal.say("Compiling kernels for this processor. Later runs will reuse them.")

    def _bar(self, share: float) -> str:
        return f"{self._what} [{'#' * round(10 * share):<10}] {share:4.0%}"

    def _left(self, share: float, hedge: str = "") -> str:
        if not 0 < share < 1:
            return ""
        seconds = (time.monotonic() - self._began) * (1 - share) / share
        return f", {hedge}{seconds:.0f} s left" if seconds < 120 else f", {hedge}{seconds / 60:.0f} min left"

    def _write(self, text: str, urgent: bool = False) -> None:
        with self._lock:
            now = time.monotonic()
            if now < self._due - self._pause * urgent:
                return
            self._due = now + self._pause
            if self._is_terminal:
                terminal.status(text[: shutil.get_terminal_size().columns - 1])
            else:
                terminal.say(text)


@contextmanager
def watching() -> Iterator[None]:
    watch = Watch()
    activities, epochs = listener.set(watch.activity), loop.progress.set(watch.epoch)
    native.on_compile.append(watch.compiling)
    try:
        yield
    finally:
        native.on_compile.remove(watch.compiling)
        loop.progress.reset(epochs)
        listener.reset(activities)
        terminal.status("")
