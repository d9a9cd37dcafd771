"""`nnkiln compile`, as a function."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ._module import Dims, Io, Model, Optimize, Pins, Precision, Quant, Shapes, Source, State
from ._native import Error
from ._simulate import Accelerator, Changes, Tiling, accelerator_request

_WEIGHTS = [None, "c", "incbin", "file"]


@dataclass(frozen=True)
class CompileResult:
    """What was written. The sizes describe C, and are None for a module."""

    path: Path
    notes: list[str]
    layers: int | None = None
    weight_bytes: int | None = None
    arena_bytes: int | None = None
    peak_live_bytes: int | None = None


def compile(
    model: Model,
    output: str | os.PathLike[str],
    *,
    name: str = "model",
    target: str | None = None,
    threads: int = 1,
    weights: Literal["c", "incbin", "file"] | None = None,
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    pins: Pins | None = None,
    state: State | None = None,
    optimize: Optimize = True,
    precision: Precision = None,
    quant: Quant = None,
    signature: str | None = None,
    ram_limit: int | None = None,
    io: Io = "caller",
    section: str | None = None,
    accelerator: Accelerator | None = None,
    changes: Changes = None,
    tiling: Tiling = "time",
) -> CompileResult:
    """Write standalone C into the folder `output`, or a module if that ends in `.nnk`."""
    if weights not in _WEIGHTS:
        raise Error(f"weights must be 'c', 'incbin' or 'file', not {weights!r}")
    path = Path(output)
    to_c = path.suffix.lower() != ".nnk"
    request = None if accelerator is None else accelerator_request(accelerator, changes, tiling)
    if request and not to_c:
        raise Error("an accelerator is for C, not for a module")
    if not request and (changes or tiling != "time"):
        raise Error("changes and a tiling need an accelerator")
    module = Source(
        model,
        shapes or {},
        dims or {},
        pins or {},
        state or {},
        optimize,
        precision,
        quant,
        signature,
        target,
        ram_limit,
        io,
        for_accelerator=request is not None,
    ).open(fix_batch=to_c)
    notes = module.notes().splitlines()
    if not to_c:
        module.save(os.fsencode(path))
        return CompileResult(path, notes)
    sizes = module.emit_c(
        os.fsencode(path), name, target, threads, _WEIGHTS.index(weights), section, request
    )
    return CompileResult(path, notes, *sizes)
