"""The model file: versioned JSON, checked on load. docs/model-file.md describes it."""

import math
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from steepest.errors import InputError
from steepest.files import PathLike, replacing
from steepest.kernels.terms import COLUMN, FALL, LEVEL, RAMP, Factor, Terms
from steepest.models.linear import LinearModel

Content = TypeVar("Content")

FORMAT, VERSION = "steepest", 1
_FACTOR_KINDS = {COLUMN: "column", RAMP: "ramp", FALL: "fall", LEVEL: "level"}
_ARRAY_TYPES = ("float64", "float32", "int64", "int32", "uint8", "bool")


class _Envelope(msgspec.Struct):
    format: str
    version: int
    kind: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        values = value.ravel().tolist()
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            values = [number if math.isfinite(number) else str(number) for number in values]
        return {"type": value.dtype.name, "shape": value.shape, "values": values}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Terms):
        return [[(_FACTOR_KINDS[f.kind], *f[1:]) for f in term] for term in value.terms]
    if callable(value):
        return None  # a callback is code, which a model file never holds
    raise NotImplementedError(f"a {type(value).__name__} cannot be saved")


def _decode(kind: Any, value: Any) -> Any:
    if kind is Terms:
        kinds = {name: number for number, name in _FACTOR_KINDS.items()}
        terms = msgspec.convert(value, list[list[tuple[str, int, float, float]]])
        if not all(term and all(f[0] in kinds and f[1] >= 0 for f in term) for term in terms):
            raise ValueError("a term is not valid")
        return Terms(tuple(Factor(kinds[f[0]], *f[1:]) for f in term) for term in terms)
    if not isinstance(value, dict) or set(value) != {"type", "shape", "values"} or value["type"] not in _ARRAY_TYPES:
        raise ValueError("expected an array")
    if None in value["values"]:
        raise ValueError("an array holds null")
    return np.array(value["values"], value["type"]).reshape(value["shape"])


def save(path: PathLike, kind: str, content: Any) -> None:
    document = {"format": FORMAT, "version": VERSION, "kind": kind, "model": content}
    text = msgspec.json.encode(document, enc_hook=_encode)
    with replacing(path) as stream:
        stream.write(text + b"\n")


def read(path: PathLike) -> tuple[str, Any]:
    """The kind of model in a file, and its content for `decode`."""
    try:
        envelope = msgspec.json.decode(Path(path).read_bytes(), type=_Envelope)
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is not a Steepest model file ({error}).") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a whole model file: it is cut short, or not JSON ({error}).") from error
    if envelope.format != FORMAT or envelope.version < 1:
        raise InputError(f"{path} is not a Steepest model file.")
    if envelope.version > VERSION:
        raise InputError(
            f"{path} has format version {envelope.version}, from a newer Steepest; this one reads up to "
            f"version {VERSION}. Upgrade Steepest to open it."
        )
    return envelope.kind, envelope.model


def _check(content: Any) -> None:
    """Check every linear model inside some content."""
    if isinstance(content, LinearModel):
        content.check()
    for name in getattr(content, "__struct_fields__", None) or getattr(content, "__dataclass_fields__", ()):
        _check(getattr(content, name, None))


def decode(payload: Any, kind: type[Content], path: PathLike) -> Content:
    try:
        content = msgspec.json.decode(payload, type=kind, dec_hook=_decode)
        _check(content)
        return content
    except (msgspec.DecodeError, OverflowError, ValueError) as error:
        raise InputError(f"The model file {path} is damaged: {error}.") from error
