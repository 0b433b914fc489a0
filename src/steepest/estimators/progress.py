"""A progress bar on standard error for descents that take a while."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from steepest.solvers.loop import progress

_QUIET_SECONDS, _WIDTH = 2.0, 24


@contextmanager
def progress_bar() -> Iterator[None]:
    """Only a terminal or a notebook gets one: a log would keep every redraw."""
    watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    due, drawn = time.monotonic() + _QUIET_SECONDS, False

    def draw(done: int, most: int, loss: float) -> None:
        nonlocal due, drawn
        if time.monotonic() >= due:
            due, drawn = time.monotonic() + 0.2, True
            bar = ("#" * (_WIDTH * done // most)).ljust(_WIDTH, ".")
            print(f"\r[{bar}] epoch {done} of at most {most}, loss {loss:<12.6g}", end="", file=sys.stderr, flush=True)

    token = progress.set(progress.get() or (draw if watched else None))
    try:
        yield
    finally:
        progress.reset(token)
        if drawn:
            print(file=sys.stderr)
