"""Progress on standard error, once a run has proved to be long. Without a display, each call does nothing."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Seconds before the first line and between lines: a terminal rewrites one, and a log keeps them all.
TERMINAL_PACE = (0.7, 0.1)
LOG_PACE = (2.0, 5.0)


class _Display:
    def __init__(self, rewrites: bool, what: str) -> None:
        self.rewrites, self.what, self.has_compiled, self.is_muted = rewrites, what, False, False
        self.first, self.pause = TERMINAL_PACE if rewrites else LOG_PACE
        self.began = time.monotonic()
        self.due, self.width, self.lock = self.began + self.first, 0, threading.RLock()

    def bar(self, share: float, detail: str, timed: float, hedge: str = "") -> None:
        """`timed` is the share of the work that the clock has seen."""
        if 0 < timed < 1:
            left = (time.monotonic() - self.began) * (1 - timed) / timed
            detail += f", {hedge}{left:.0f} s left" if left < 120 else f", {hedge}{left / 60:.0f} min left"
        self.show(f"{self.what} [{'#' * round(10 * share):<10}] {share:4.0%} {detail}")

    def show(self, text: str, early: float = 0.0) -> None:
        with self.lock:
            if (now := time.monotonic()) >= self.due - early and not self.is_muted:
                self.due = now + self.pause
                self.write(text, self.rewrites)

    def write(self, text: str, passing: bool) -> None:
        """A passing line is overwritten by the next."""
        with self.lock:
            text = text[: shutil.get_terminal_size().columns - 1] if passing else text + "\n"
            wipe = f"\r{'':<{self.width}}\r" if self.width else ""
            print(wipe + text, end="", file=sys.stderr, flush=True)
            self.width = len(text) * passing


_display: ContextVar[_Display | None] = ContextVar("display", default=None)


@contextmanager
def displayed(what: str = "", in_logs: bool = True) -> Iterator[None]:
    """Show the progress of what runs within. Without `in_logs`, only a terminal or a notebook gets it."""
    rewrites = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    token = _display.set(_display.get() or (_Display(rewrites, what) if rewrites or in_logs else None))
    try:
        yield
    finally:
        clear()
        _display.reset(token)


@contextmanager
def as_one(what: str) -> Iterator[None]:
    """Announce a task, and nothing of the many short ones that it is made of."""
    announce(what)
    display = _display.get() or _Display(False, what)
    display.is_muted = True
    try:
        yield
    finally:
        display.is_muted = False


def clear() -> None:
    """Make room for a message."""
    if display := _display.get():
        display.write("", passing=True)


def announce(what: str) -> None:
    if display := _display.get():
        display.what, display.began = what, time.monotonic()
        if display.rewrites:
            display.show(f"{what}...", early=display.pause)
        else:
            display.due = display.began + display.first


def rows(count: int, done: int, total: int) -> None:
    """So many rows have been handled, and so much of the work."""
    if display := _display.get():
        rate, share = count / max(time.monotonic() - display.began, 1e-3), done / max(total, 1)
        display.bar(share, f"{count:,} rows, {rate:,.0f} rows/s", share)


def epoch(done: int, most: int, loss: float) -> None:
    if display := _display.get():
        display.began = time.monotonic() if done == 1 else display.began
        detail = f"epoch {done:,} of {most:,}, loss {loss:.6g}"
        display.bar(done / most, detail, (done - 1) / max(most - 1, 1), "at most ")


def compiling() -> None:
    if (display := _display.get()) and not display.has_compiled:
        display.has_compiled = True
        display.write("Compiling kernels for this processor. Later runs will reuse them.", passing=False)
