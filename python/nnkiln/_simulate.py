"""`nnkiln simulate`, as a function."""

import json
import os
from collections.abc import Mapping
from typing import Any, Literal

from ._module import Dims, Model, Pins, Quant, Shapes, Source, State, path_bytes
from ._native import Error

Accelerator = str | os.PathLike[str] | Mapping[str, Any]
Changes = Mapping[str, Any] | None
Tiling = Literal["time", "traffic", "first-fit"]
_TILINGS = ["time", "traffic", "first-fit"]


def accelerator_request(
    accelerator: Accelerator, changes: Changes, tiling: Tiling
) -> tuple[Any, ...]:
    if tiling not in _TILINGS:
        raise Error(f"the tiling must be 'time', 'traffic' or 'first-fit', not {tiling!r}")
    if isinstance(accelerator, Mapping):
        name, text = None, json.dumps(dict(accelerator)).encode()
    elif isinstance(accelerator, str | os.PathLike):
        name, text = path_bytes(accelerator), None
    else:
        raise Error(f"the accelerator must be a name, a path or a dict, not {accelerator!r}")
    settings = (f"{key}={json.dumps(value)}".encode() for key, value in (changes or {}).items())
    return name, text, tuple(settings), _TILINGS.index(tiling)


def simulate(
    model: Model,
    accelerator: Accelerator,
    *,
    changes: Changes = None,
    tiling: Tiling = "time",
    fusion: bool = True,
    timeline: str | os.PathLike[str] | None = None,
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    pins: Pins | None = None,
    state: State | None = None,
    quant: Quant = None,
    signature: str | None = None,
) -> dict[str, Any]:
    """Tile for a preset, a file or a description, and return what `simulate --json` prints."""
    request = accelerator_request(accelerator, changes, tiling)
    module = Source(
        model,
        shapes or {},
        dims or {},
        pins or {},
        state or {},
        quant=quant,
        signature=signature,
        for_accelerator=True,
        fusion=fusion,
    ).open(fix_batch=True)
    return dict(
        json.loads(module.simulate(request, None if timeline is None else path_bytes(timeline)))
    )
