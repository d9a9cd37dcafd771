"""Opens a model with the options that sessions and `compile` share."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error, Module

Model = str | os.PathLike[str] | bytes | bytearray | memoryview
Shapes = Mapping[str, Sequence[int]]
Dims = Mapping[str, int | tuple[int, int] | Literal["any"]]
Pins = Mapping[str, ArrayLike]
State = Mapping[str, str]
Precision = Literal["f32", "bf16", "f16"] | None
Optimize = bool | Literal["speed", "size"]
Io = Literal["caller", "arena"]

_PRECISIONS = [None, "f32", "bf16", "f16"]


@dataclass(frozen=True)
class Scheme:
    """A quantisation scheme's JSON."""

    text: str = field(repr=False)


Quant = str | os.PathLike[str] | Scheme | Mapping[str, Any] | None


def path_bytes(path: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise Error("the path holds a zero byte")
    return encoded


def _scheme(quant: Quant) -> tuple[bytes | None, bytes | None]:
    """As a file, or as text."""
    if quant is None:
        return None, None
    if isinstance(quant, str | os.PathLike):
        return path_bytes(quant), None
    if isinstance(quant, Scheme | Mapping):
        text = quant.text if isinstance(quant, Scheme) else json.dumps(quant, ensure_ascii=False)
        return None, text.encode(errors="surrogateescape")
    raise Error(f"quant must be a path, a result of quantize or a dict, not {type(quant).__name__}")


def _bounds(name: str, size: object) -> tuple[str, int, int]:
    match size:
        case "any":
            return name, 0, 0
        case int() | np.integer() if size > 0:
            return name, int(size), int(size)
        case (int(low), int(high)) if high > 0:
            return name, low, high
    raise Error(f"dimension {name!r} must be a positive size, (low, high) or 'any', not {size!r}")


def _arrays(values: Pins) -> tuple[tuple[str, NDArray[Any]], ...]:
    arrays = {name: np.asarray(value) for name, value in values.items()}
    return tuple(
        (name, np.require(x, x.dtype.newbyteorder("="), ["C", "A"])) for name, x in arrays.items()
    )


def _portable(file: Any) -> Any:
    if isinstance(file, str | os.PathLike):
        return Path(os.fsdecode(file)).absolute()
    if isinstance(file, Scheme):
        return Scheme(file.text)
    return bytes(file) if isinstance(file, bytearray | memoryview) else file


@dataclass(frozen=True)
class Source:
    """A model, and how to compile it."""

    model: Model
    shapes: Shapes = field(default_factory=dict)
    dims: Dims = field(default_factory=dict)
    pins: Pins = field(default_factory=dict)
    state: State = field(default_factory=dict)
    optimize: Optimize = True
    precision: Precision = None
    quant: Quant = None
    signature: str | None = None
    target: str | None = None
    ram_limit: int | None = None
    io: Io = "caller"
    for_accelerator: bool = False
    fusion: bool = True

    def portable(self) -> "Source":
        """The same, in a form that pickles, and that holds in any working directory."""
        return replace(self, model=_portable(self.model), quant=_portable(self.quant))

    def open(
        self, *, fix_batch: bool = False, specialize: bool = False, examples: Pins | None = None
    ) -> Module:
        return Module(*self.request(fix_batch, specialize, examples))

    def request(
        self, fix_batch: bool = False, specialize: bool = False, examples: Pins | None = None
    ) -> tuple[Any, ...]:
        """The arguments of `Module`."""
        if isinstance(self.model, bytes | bytearray | memoryview):
            source, is_path = bytes(self.model), False
        elif isinstance(self.model, str | os.PathLike):
            source, is_path = path_bytes(self.model), True
        else:
            raise Error(f"the model must be a path or bytes, not {type(self.model).__name__}")
        if self.precision not in _PRECISIONS:
            raise Error(f"the precision must be 'f32', 'bf16' or 'f16', not {self.precision!r}")
        if isinstance(self.optimize, str) and self.optimize not in ("speed", "size"):
            raise Error(f"optimize must be 'speed', 'size' or a bool, not {self.optimize!r}")
        if self.io not in ("caller", "arena"):
            raise Error(f"io must be 'caller' or 'arena', not {self.io!r}")
        if self.ram_limit is not None and self.ram_limit < 1:
            raise Error(f"ram_limit must be a positive number of bytes, not {self.ram_limit!r}")
        return (
            source,
            is_path,
            tuple((name, tuple(shape)) for name, shape in self.shapes.items()),
            tuple(_bounds(name, size) for name, size in self.dims.items()),
            _arrays(self.pins),
            tuple(self.state.items()),
            None if examples is None else _arrays(examples),
            specialize,
            fix_batch,
            not self.optimize,
            bool(os.environ.get("NNKILN_CHECK_PASSES")),
            _PRECISIONS.index(self.precision),
            *_scheme(self.quant),
            self.signature,
            self.target,
            self.ram_limit or 0,
            self.io == "arena",
            self.optimize == "size",
            self.for_accelerator,
            not self.fusion,
        )
