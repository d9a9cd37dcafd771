"""What a run takes on an emulated CPU."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """The figures of `nnkiln bench --target`. `functions` has each one's own instructions."""

    cpu: str
    emulator: str
    flash_bytes: int
    code_bytes: int
    weight_bytes: int
    ram_bytes: int
    arena_bytes: int
    static_bytes: int
    stack_bytes: int
    io_bytes: int
    heap_bytes: int
    instructions: int
    functions: dict[str, int]
