"""Opens a model with the options that sessions and `compile` share."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error, Module

Model = str | os.PathLike[str] | bytes | bytearray | memoryview
Shapes = Mapping[str, Sequence[int]]
Dims = Mapping[str, int | tuple[int, int] | Literal["any"]]
Pins = Mapping[str, ArrayLike]


def _bounds(name: str, size: object) -> tuple[str, int, int]:
    match size:
        case "any":
            return name, 0, 0
        case int() | np.integer() if size > 0:
            return name, int(size), int(size)
        case (int(low), int(high)) if high > 0:
            return name, low, high
    raise Error(f"dimension {name!r} must be a positive size, (low, high) or 'any', not {size!r}")


def _contiguous(value: ArrayLike) -> NDArray[Any]:
    array = np.asarray(value)
    return np.require(array, array.dtype.newbyteorder("="), "CA")


def open_module(
    model: Model,
    shapes: Shapes | None,
    dims: Dims | None,
    pins: Pins | None,
    *,
    fix_batch: bool = False,
    optimize: bool = True,
) -> Module:
    if isinstance(model, bytes | bytearray | memoryview):
        source, is_path = bytes(model), False
    elif isinstance(model, str | os.PathLike):
        source, is_path = os.fsencode(model), True
    else:
        raise Error(f"the model must be a path or bytes, not {type(model).__name__}")
    if is_path and b"\0" in source:
        raise Error("the path holds a zero byte")
    return Module(
        source,
        is_path,
        tuple((name, tuple(shape)) for name, shape in (shapes or {}).items()),
        tuple(_bounds(name, size) for name, size in (dims or {}).items()),
        tuple((name, _contiguous(value)) for name, value in (pins or {}).items()),
        fix_batch,
        not optimize,
        bool(os.environ.get("NNKILN_CHECK_PASSES")),
    )
