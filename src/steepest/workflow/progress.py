"""How a long run tells whoever started it what it is doing."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple


class Activity(NamedTuple):
    what: str
    share: float | None = None  # of it that is done, if that is known
    rows: int = 0  # handled so far


# Called from any thread.
listener: ContextVar[Callable[[Activity], None] | None] = ContextVar("listener", default=None)


def announce(what: str) -> None:
    if (tell := listener.get()) is not None:
        tell(Activity(what))


def meter(what: str) -> Callable[[int, int, int], None] | None:
    """A function of rows so far, work done and work in all, such as `read_table` takes."""
    if (tell := listener.get()) is None:
        return None
    tell(Activity(what))
    return lambda rows, done, total: tell(Activity(what, done / max(total, 1), rows))
