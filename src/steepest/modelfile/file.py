"""Writing and reading the model file: versioned JSON in the form that the schema gives, checked on load."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from steepest.data import Factor, Terms
from steepest.errors import InputError, require
from steepest.files import PathLike, Stamp, replacing
from steepest.modelfile import schema

Content = TypeVar("Content")
FORMAT = "steepest"
_ARRAY_TYPES = ("float64", "float32", "int64", "int32", "uint8", "bool")
_ATOMS = frozenset({str, int, float, bool, type(None)})
_MOST = 2**53  # of anything that is counted
_FAULTS = (msgspec.ValidationError, ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class _Envelope(msgspec.Struct):
    format: str
    version: int
    kind: str = ""
    model: Any = None


@cache
def _attributes(record: str) -> dict[str, str]:
    """By key."""
    return {key.partition("=")[0]: key.rpartition("=")[2] for key in schema.KEYS[record].split()}


def _plain(value: Any) -> Any:
    """As JSON holds it."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value).__name__ in schema.KEYS:
        return _keyed(value)
    if isinstance(value, np.ndarray):
        values = value.ravel().tolist()
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            values = [number if math.isfinite(number) else str(number) for number in values]
        # Text takes less memory than Python's numbers do.
        return {"type": value.dtype.name, "shape": value.shape, "values": msgspec.Raw(msgspec.json.encode(values))}
    if isinstance(value, Terms):
        return [[(schema.FACTOR_KINDS[f.kind], *f[1:]) for f in term] for term in value.terms]
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    # A callback is code, which a model file never holds.
    return None if callable(value) else [part if type(part) is str else _plain(part) for part in value]


def _keyed(value: Any) -> dict[str, Any]:
    kind: Any = type(value)
    record = kind.__name__
    parts: dict[str, Any] = {"kind": schema.TAGS[record]} if record in schema.TAGS else {}
    converted = schema.CONVERSIONS[record][0](value) if record in schema.CONVERSIONS else {}
    usual = schema.USUAL.get(record)
    for key, name in _attributes(record).items():
        part = converted.pop(key) if key in converted else getattr(value, name)
        if usual and key in usual and part == usual[key]:
            continue
        # JSON has only null for these, which would not open again where a number is needed.
        if isinstance(part, float) and not math.isfinite(part) and _maker(kind)[1][key][1] is float:
            part = str(part)
        parts[key] = part if type(part) in _ATOMS else _plain(part)
    return parts | _plain(converted) if converted else parts


def _leaf(kind: Any, value: Any) -> Any:
    if kind is Terms:
        kinds = {name: number for number, name in schema.FACTOR_KINDS.items()}
        terms = msgspec.convert(value, list[list[tuple[str, int, float, float]]])
        if not all(term and all(f[0] in kinds and f[1] >= 0 for f in term) for term in terms):
            raise ValueError("a term is not valid")
        return Terms(tuple(Factor(kinds[f[0]], *f[1:]) for f in term) for term in terms)
    if not isinstance(value, dict) or set(value) != {"type", "shape", "values"} or value["type"] not in _ARRAY_TYPES:
        raise ValueError("expected an array")
    require(None not in value["values"], "an array holds null")
    require(min(value["shape"], default=0) >= 0, "an array's shape is negative")
    return np.array(value["values"], value["type"]).reshape(value["shape"])


def _records(hint: Any) -> list[Any]:
    if getattr(hint, "__name__", None) in schema.KEYS:
        return [hint]
    return [record for member in get_args(hint) for record in _records(member)]


@cache
def _reader(hint: Any) -> Callable[[Any], Any]:
    """From JSON to a value of this type."""
    records, origin = _records(hint), get_origin(hint)
    if hint is float:
        return lambda value: float(value) if value in ("nan", "inf", "-inf") else msgspec.convert(value, float)
    if not records:
        return partial(msgspec.convert, type=hint, dec_hook=_leaf, str_keys=True)
    if origin in (list, tuple):
        return lambda parts: origin(map(_reader(get_args(hint)[0]), msgspec.convert(parts, list)))
    tagged = {schema.TAGS.get(record.__name__): record for record in records}
    others = tuple(member for member in get_args(hint) if member not in records)

    def read(value: Any) -> Any:
        if isinstance(value, others):
            return value
        parts = dict(msgspec.convert(value, dict))
        return _record(records[0] if None in tagged else tagged[parts.pop("kind")], parts)

    return read


@cache
def _maker(kind: Any) -> tuple[Callable[..., Any], dict[str, tuple[str, Any]]]:
    """What makes a record, and for each key the argument that it is and its type."""
    make, hints = schema.CONVERSIONS.get(kind.__name__, (None, kind))[1], get_type_hints(kind)
    arguments = {key: (name, hints[name]) for key, name in _attributes(kind.__name__).items()}
    if make is not kind:
        arguments |= {key: (key, hint) for key, hint in get_type_hints(make).items() if key not in ("rest", "return")}
    return make, arguments


def _record(kind: Any, parts: dict[str, Any]) -> Any:
    (make, arguments), values = _maker(kind), {}
    for key, part in parts.items():
        require(key in arguments, f"there is no key {key!r}")
        try:
            values[arguments[key][0]] = None if key == "callback" else _reader(arguments[key][1])(part)
            require(arguments[key][1] is not int or key in schema.SIGNED or 0 <= part <= _MOST, "it is no count")
        except _FAULTS as error:
            raise ValueError(f"{key}: {error}") from error
    try:
        return make(**values)
    except TypeError:
        for key in arguments:
            require(key in parts, f"the key {key!r} is missing")
        raise


def save(path: PathLike, kind: str, content: Any, unless_changed: Stamp | None = None) -> None:
    text = msgspec.json.encode({"format": FORMAT, "version": schema.VERSION, "kind": kind, "model": _plain(content)})
    with replacing(path, unless_changed) as stream:
        stream.writelines([text, b"\n"])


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
    if envelope.version > schema.VERSION:
        raise InputError(
            f"{path} has format version {envelope.version}, from a newer Steepest; this one reads up to "
            f"version {schema.VERSION}. Upgrade Steepest to open it."
        )
    if envelope.version == 1:
        with checking(path):
            schema.from_version_1(envelope.model)
    return envelope.kind, envelope.model


def decode(content: Any, kind: type[Content]) -> Content:
    """Call it while `checking`."""
    return cast(Content, _reader(cast(Any, kind))(content))


@contextmanager
def checking(path: PathLike) -> Iterator[None]:
    """Whatever goes wrong within shows that the file is damaged."""
    try:
        yield
    except _FAULTS as error:
        raise InputError(f"The model file {path} is damaged: {str(error).rstrip('.')}.") from error
