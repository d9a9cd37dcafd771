"""`nnkiln quantize`, as a function."""

import math
import os
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._module import Dims, Model, Pins, Scheme, Shapes, Source, path_bytes
from ._native import Error

FilePath = str | os.PathLike[str]
Sample = ArrayLike | Mapping[str, ArrayLike] | tuple[ArrayLike, ...]
Data = FilePath | Mapping[str, ArrayLike] | Iterable[Sample]
Channels = float | Sequence[float] | None
T = TypeVar("T")

# The numbers of nnkiln_element and nnkiln_ranges.
_WEIGHTS = {"int8": 3, "int4": 22}
_ACTIVATIONS = {None: 0, "uint8": 2, "int8": 3, "int16": 5, "float32": 1}
_RANGES = {"least-squares": 0, "min-max": 1, "percentile": 2, "kl": 3}


class LayerError(NamedTuple):
    """The output error when only this layer is quantised, and its share of all such errors."""

    name: str
    kind: str
    weights: str
    error: float
    share: float


@dataclass(frozen=True)
class QuantizeResult(Scheme):
    """A scheme for `quant=`, and how it did on the samples. The worst layer comes first."""

    notes: list[str]
    layers: list[LayerError] = field(repr=False)
    error: float
    agreement: float | None
    accuracy: float | None
    float_accuracy: float | None


def _chosen(keyword: str, value: object, choices: Mapping[Any, T]) -> T:
    if value not in list(choices):
        raise Error(f"{keyword} must be one of {[name for name in choices if name]}, not {value!r}")
    return choices[value]


def _channels(keyword: str, values: Channels) -> tuple[float, ...]:
    numbers = () if values is None else tuple(map(float, np.ravel(values)))
    if len(numbers) not in (0, 1, 3) or not all(map(math.isfinite, numbers)):
        raise Error(f"{keyword} must be one finite number or three, not {values!r}")
    return numbers


def _save(sample: Sample, path: Path) -> Path:
    if not isinstance(sample, Mapping):
        arrays = sample if isinstance(sample, tuple) else (sample,)
        sample = {f"arr_{i}": array for i, array in enumerate(arrays)}
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in sample.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return path


def _as_files(
    data: Data, labels: FilePath | ArrayLike | None, limit: int | None, folder: Path
) -> tuple[bytes, bytes | None, int, bool]:
    """Calibration takes several passes, and an iterable may allow only one, so it goes to disk."""
    is_stream = not isinstance(data, str | os.PathLike | Mapping)
    if labels is not None and not isinstance(labels, str | os.PathLike):
        listed = np.ravel(labels)[: limit if is_stream else None]
        np.save(labels := folder / ".labels.npy", listed)
    if isinstance(data, Mapping):
        data = _save(data, folder / "data.npz")
    elif not isinstance(data, str | os.PathLike):
        for i, sample in enumerate(islice(data, limit)):
            _save(sample, folder / f"sample {i:09}.npz")
        if not any(folder.glob("*.npz")):
            raise Error("there are no samples to calibrate on")
        data = folder
    return path_bytes(data), None if labels is None else path_bytes(labels), limit or 0, is_stream


def quantize(
    model: Model,
    data: Data,
    output: FilePath | None = None,
    *,
    weights: Literal["int8", "int4"] = "int8",
    activations: Literal["uint8", "int8", "int16", "float32"] | None = None,
    block: int | None = None,
    ranges: Literal["least-squares", "min-max", "percentile", "kl"] = "least-squares",
    percentile: float = 99.99,
    equalize: bool = True,
    compensate: bool = True,
    correct_bias: bool = True,
    float_layers: bool = True,
    agreement: float | None = None,
    accuracy: float | None = None,
    labels: FilePath | ArrayLike | None = None,
    samples: int | None = None,
    scale: Channels = None,
    mean: Channels = None,
    std: Channels = None,
    bgr: bool = False,
    resize: Literal["crop", "stretch"] = "crop",
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    pins: Pins | None = None,
    threads: int = 1,
    progress: bool = True,
) -> QuantizeResult:
    """Work out a quantisation scheme, and write it to `output` if that is given.

    `data` is a path, a dictionary of arrays like an .npz, or an iterable of samples: each an array,
    a dictionary of inputs, or a tuple of them in order.
    """
    source = Source(model, shapes or {}, dims or {}, pins or {})
    how = (
        _chosen("weights", weights, _WEIGHTS),
        _chosen("activations", activations, _ACTIVATIONS),
        block or 0,
        _chosen("ranges", ranges, _RANGES),
        *(percentile, not equalize, not compensate, not correct_bias, not float_layers),
        *(agreement or 0, accuracy or 0, threads),
    )
    pixels = _channels("scale", scale), _channels("mean", mean), _channels("std", std)
    stretch = _chosen("resize", resize, {"crop": False, "stretch": True})
    module, path = source.open(), None if output is None else path_bytes(output)
    with tempfile.TemporaryDirectory(prefix="nnkiln-") as scratch:
        reading = *_as_files(data, labels, samples, Path(scratch)), *pixels, bgr, stretch
        try:
            text, notes, layers, figures = _native.quantize(
                module, source.request(), reading, how, path, progress
            )
        except Error as failure:
            raise Error(str(failure).replace(scratch + os.sep, "")) from None
    error, *shares = figures
    return QuantizeResult(
        text.decode(errors="surrogateescape"),
        notes.splitlines(),
        [LayerError(*layer) for layer in layers],
        error,
        *(None if math.isnan(share) else share for share in shares),
    )
