"""Converts between a module's tensors and ONNX Runtime's types: lists, None, strings and maps."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._native import Error, Module

_ONNX_NAMES = {"float32": "float", "float64": "double"}


class Role(IntEnum):
    """nnkiln_role in runtime.h."""

    TENSOR = 0
    LABELS = 1
    STRING_KEYS = 2
    INTEGER_KEYS = 3
    ITEM = 4
    LIST = 5
    NONE = 6


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A dynamic dimension appears as its name.

    A quantised tensor's integers stand for `scale * (integer - zero_point)`. Others have None.
    """

    name: str
    type: str
    shape: list[int | str]
    scale: float | None = None
    zero_point: int | None = None


class Port(NamedTuple):
    name: str
    element: str
    shape: list[int | str]
    role: int
    labels: list[str]
    scale: float
    zero_point: int

    def source_name(self) -> str:
        return self.name.rpartition("[")[0] if self.role == Role.ITEM else self.name

    def describe(self) -> NodeArg:
        tensor = f"tensor({_ONNX_NAMES.get(self.element, self.element.replace('_', ''))})"
        if self.scale:
            return NodeArg(self.name, tensor, self.shape, self.scale, self.zero_point)
        if self.role in (Role.TENSOR, Role.LABELS):
            return NodeArg(self.name, "tensor(string)" if self.role else tensor, self.shape)
        kinds: dict[int, str] = {
            Role.STRING_KEYS: f"seq(map(string,{tensor}))",
            Role.INTEGER_KEYS: f"seq(map(int64,{tensor}))",
            Role.NONE: f"optional({tensor})",
        }
        return NodeArg(self.source_name(), kinds.get(self.role, f"seq({tensor})"), [])

    def present(self, array: NDArray[Any]) -> Any:
        if self.role == Role.LABELS:
            return np.array(self.labels, object)[array]
        if self.role in (Role.STRING_KEYS, Role.INTEGER_KEYS):
            keys = self.labels if self.role == Role.STRING_KEYS else list(map(int, self.labels))
            return [
                dict(zip(keys, row, strict=True)) for row in array.reshape(-1, len(keys)).tolist()
            ]
        if self.role == Role.LIST:
            return [np.asarray(item) for item in array]
        return None if self.role == Role.NONE else array


def ports_of(module: Module, *, outputs: bool) -> list[Port]:
    return [Port(*fields) for fields in module.ports(outputs)]


def _grouped(ports: list[Port]) -> list[list[int]]:
    """The positions of the tensors that make up each of the model's own values."""
    starts = [i for i, p in enumerate(ports) if p.role != Role.ITEM or p.name.endswith("[0]")]
    keys = np.searchsorted(starts, range(len(ports)), "right")
    return [list(group) for _, group in groupby(range(len(ports)), keys.__getitem__)]


def describe(ports: list[Port]) -> list[NodeArg]:
    return [ports[group[0]].describe() for group in _grouped(ports)]


class Presenter:
    """Turns a run's tensors into the model's own outputs."""

    def __init__(self, ports: list[Port]) -> None:
        self._ports = ports
        self._groups = _grouped(ports)
        self.is_needed = any(port.role for port in ports)

    def __call__(self, arrays: list[NDArray[Any]]) -> list[Any]:
        try:
            return [
                [arrays[i] for i in group]
                if self._ports[group[0]].role == Role.ITEM
                else self._ports[group[0]].present(arrays[group[0]])
                for group in self._groups
            ]
        except (IndexError, TypeError, ValueError) as error:
            raise Error(f"an output does not suit its role in the module: {error}") from error


def as_tensors(ports: list[Port], feed: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Gives each item of a sequence a name of its own, and leaves out empty optionals."""
    known = {port.name: port for port in ports}
    tensors = {}
    for name, value in feed.items():
        if name not in known:
            raise Error(f"there is no input {name!r}; the model has {tuple(known)}")
        if value is None:
            continue
        is_list = known[name].role == Role.LIST
        for i, item in enumerate(value if is_list else [value]):
            try:
                array = (
                    item if isinstance(item, np.ndarray) else np.asarray(item, known[name].element)
                )
            except (TypeError, ValueError) as error:
                raise Error(f"input {name!r}: {error}") from None
            tensors[f"{name}[{i}]" if is_list else name] = array
    return tensors
