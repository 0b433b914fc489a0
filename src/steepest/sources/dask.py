"""Dask collections as sources. Dask itself is imported only once one of its collections has been seen."""

import sys
from typing import Any


def is_dask(values: Any) -> bool:
    return "dask" in sys.modules and hasattr(type(values), "to_delayed")


def in_partition(message: str, place: int) -> str:
    return f"{message} This is in partition {place}, whose rows count from 0."
