"""Dask collections and schedulers as sources. Dask is imported only once one of them has been seen."""

import logging
import os
import sys
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from steepest.data import spill
from steepest.data.source import MemorySource, Source
from steepest.errors import InputError
from steepest.options.declaration import spelt

CONNECT_SECONDS = 10
_MEMORY_SHARE = 0.25  # of this machine's, for parts that are kept with no cluster
_UNORDERED = ("DiskShuffle", "P2PShuffle", "HashJoinP2P")  # among the steps of a frame
_BARRIERS = ("barrier-", "shuffle-barrier-")  # the tasks that they leave in an array's graph


def is_dask(values: Any) -> bool:
    return "dask" in sys.modules and hasattr(type(values), "to_delayed")


def in_partition(message: str, place: int) -> str:
    return f"{message} This is in partition {place}, whose rows count from 0."


def _note_clients() -> None:
    """In a forked child, the parent's clients have lost the thread that talks to their scheduler."""
    _inherited.extend(getattr(getattr(sys.modules.get("distributed"), "Client", None), "_instances", ()))


_inherited: list[Any] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_clients)


def _client() -> Any:
    """The client that Dask's own `compute` would use, if any."""
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    if not hasattr(owner, "who_has"):
        return None
    if owner in _inherited:
        raise InputError("This process was forked from the one that made the Dask client. Connect a new Client here.")
    return owner


def by_rows(collection: Any) -> Any:
    """With every column of a row in one partition."""
    return collection.rechunk({1: -1}) if max(getattr(collection, "numblocks", ())[1:], default=1) > 1 else collection


def partitions(collection: Any) -> list[Any]:
    """Each partition, delayed. Optimising would give X and y a shuffle each, in place of the one that they share."""
    delayed = by_rows(collection).to_delayed(optimize_graph=not shuffles(collection))
    return list(np.ravel(delayed) if isinstance(delayed, np.ndarray) else delayed)


def shuffles(values: Any) -> set[str]:
    """The steps on the way to a collection that leave its rows in the order in which they happened to arrive."""
    if not is_dask(values):
        return set()
    if hasattr(type(values), "numblocks"):
        names = (key[0] if isinstance(key, tuple) else key for key in values.__dask_graph__())
        return {name for name in names if isinstance(name, str) and name.startswith(_BARRIERS)}
    found, seen, waiting = set(), set(), [values.expr.lower_completely()]
    while waiting:
        if (step := waiting.pop())._name not in seen:
            seen.add(step._name)
            found |= {step._name} if type(step).__name__ in _UNORDERED else set()
            # One partition beside many is a total or a small table, which sets no row's place.
            inputs = step.dependencies()
            waiting += [own for own in inputs if own.npartitions > 1] or inputs
    return found


def compute(*values: Any) -> tuple[Any, ...]:
    """As Dask's own, but without its shared threads, which a forked process would wait for in vain."""
    import dask
    from dask.system import CPU_COUNT

    if _client() is not None:
        return tuple(dask.compute(*values))
    with ThreadPoolExecutor(CPU_COUNT) as threads:
        return tuple(dask.compute(*values, scheduler=threads if CPU_COUNT > 1 else "sync"))


def _memory() -> int:
    """In bytes. Only `distributed` knows of a container's limit."""
    with suppress(ImportError):
        from distributed.system import MEMORY_LIMIT

        return int(MEMORY_LIMIT)
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else spill.BUDGET


def known_lengths(collection: Any) -> list[int] | None:
    chunks = getattr(collection, "chunks", None)
    return list(chunks[0]) if chunks and not np.isnan(chunks[0]).any() else None


def lengths(collection: Any) -> list[int]:
    import dask

    length = dask.delayed(lambda part: int(part.shape[0]))
    return known_lengths(collection) or list(compute(*map(length, partitions(collection))))


def recut(values: Any, sizes: Sequence[int], name: str) -> list[Any]:
    """An array or a Dask collection as delayed arrays of these lengths."""
    import dask

    own = lengths(values) if is_dask(values) else [len(values)]
    if sum(own) != sum(sizes):
        raise InputError(f"X and {name} have inconsistent numbers of samples: {sum(sizes)} and {sum(own)}.")
    stops, edges = list(accumulate(sizes)), [0, *accumulate(own)]
    stretches = zip([0, *stops], stops, strict=False)
    if not is_dask(values):
        return [dask.delayed(values[start:stop], traverse=False) for start, stop in stretches]
    parts, cut = partitions(values), []
    if own == list(sizes):
        return parts
    for start, stop in stretches:
        first, last = (min(bisect_right(edges, row), len(own)) - 1 for row in (start, max(start, stop - 1)))
        joined = partial(_stretch, start - edges[first], stop - edges[first])
        cut.append(dask.delayed(joined)(*parts[first : last + 1]))
    return cut


def _stretch(start: int, stop: int, *parts: Any) -> Any:
    return np.concatenate([np.asarray(part) for part in parts])[start:stop]


def computed(work: Callable[..., Any], *arguments: Sequence[Any]) -> Source[Any]:
    """`work(place, *arguments at that place)`, kept on the cluster if there is one, or else here."""
    import dask

    client = _client()
    if client is None:
        budget, file = _MEMORY_SHARE * _memory(), spill.SpillFile()
        task = dask.delayed(lambda *own: spill.store(work(*own), file, budget), pure=False)
        tasks = [task(place, *own) for place, own in enumerate(zip(*arguments, strict=True))]
        return spill.SpillSource(compute(*tasks), (spill.Stored.load,), budget)
    from steepest.data.cluster import ClusterSource, kept_result

    task = dask.delayed(partial(kept_result, work))
    with _sending_rows():
        tasks = [task(place, *own) for place, own in enumerate(zip(*arguments, strict=True))]
        return ClusterSource.of(client, client.compute(tasks, optimize_graph=False))


@contextmanager
def _sending_rows() -> Iterator[None]:
    """Rows that start here go inside their tasks. Scattered, they would be lost with their worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def numbered_partitions(frame: Any) -> Source[tuple[int, Any]]:
    return computed(lambda place, part: (place, part), partitions(frame))


def beside(source: Source[Any], values: Sequence[Any]) -> Source[Any]:
    """Each part of a source paired with its value."""
    if isinstance(source, MemorySource):
        return spill.SpillSource(list(zip(source, values, strict=True)))
    with _sending_rows():
        paired: Source[Any] = source.beside(values)  # type: ignore[attr-defined]
    return paired


@contextmanager
def connected(address: str) -> Iterator[Callable[[Sequence[Any]], Source[Any]]]:
    """A way to spread tasks over the cluster of this scheduler."""
    try:
        import distributed
    except ImportError:
        raise InputError(f"{spelt('scheduler')} needs Dask: pip install '.[dask]' in Steepest's folder.") from None

    from steepest.data.cluster import ClusterSource

    def spread(tasks: Sequence[Any]) -> Source[Any]:
        with _sending_rows():
            return ClusterSource.spread(client, tasks)

    with _client_of(address) as client:
        try:
            yield spread
        except distributed.KilledWorker as error:
            raise InputError(
                f"Workers of the cluster at {address} keep dying on one part of the table. "
                "They may have too little memory; their logs say more."
            ) from error
        except Exception as error:
            # What Dask raises depends on what it was doing when the scheduler went.
            if client.status == "running":
                raise
            raise InputError(f"Lost the connection to the Dask scheduler at {address}.") from error


@contextmanager
def _client_of(address: str) -> Iterator[Any]:
    import distributed

    logging.getLogger("distributed.client").setLevel(logging.ERROR)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}. {spelt('scheduler')} takes the address that "
            "`dask scheduler` prints when it starts, such as tcp://10.0.0.5:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The Dask scheduler at {address} has no workers. Start some with `dask worker {address}`."
            ) from error
        _require_steepest(client)
        yield client


def _require_steepest(client: Any) -> None:
    from importlib.metadata import version

    ours = version("steepest")
    for worker, theirs in client.run(version, "steepest", on_error="return").items():
        if theirs != ours:
            has = f"Steepest {theirs}" if isinstance(theirs, str) else "no Steepest"
            raise InputError(f"The worker at {worker} has {has}. Install version {ours} on every worker.")
