from typing import Any

from numpy.typing import NDArray

VERSION: str

class Error(Exception): ...

class Module:
    def __new__(
        cls,
        source: bytes,
        is_path: bool,
        shapes: tuple[tuple[str, tuple[int, ...]], ...],
        dims: tuple[tuple[str, int, int], ...],
        pins: tuple[tuple[str, NDArray[Any]], ...],
        states: tuple[tuple[str, str], ...],
        examples: tuple[tuple[str, NDArray[Any]], ...] | None,
        specialize: bool,
        fix_batch: bool,
        unoptimized: bool,
        verify: bool,
        precision: int,
        scheme_file: bytes | None,
        scheme_text: bytes | None,
        signature: str | None,
        target: str | None,
        ram_limit: int,
        io_in_arena: bool,
        optimize_size: bool,
        for_accelerator: bool,
        unfused: bool,
        /,
    ) -> Module: ...
    def ports(
        self, outputs: bool, /
    ) -> list[tuple[str, str, list[int | str], int, list[str], float, int]]: ...
    def needs_examples(self) -> bool: ...
    def is_stateful(self) -> bool: ...
    def metadata(self) -> tuple[tuple[str, str, str, str, str, int], list[tuple[str, str]]]: ...
    def notes(self) -> str: ...
    def simulate(self, accelerator: tuple[Any, ...], timeline: bytes | None, /) -> bytes: ...
    def save(self, path: bytes, /) -> None: ...
    def emit_c(
        self,
        directory: bytes,
        name: str,
        target: str | None,
        threads: int,
        weights: int,
        section: str | None,
        accelerator: tuple[Any, ...] | None,
        /,
    ) -> tuple[int, int, int, int]: ...
    def listing(self, bytecode: bool, /) -> str: ...

class Session:
    def __new__(
        cls,
        module: Module,
        engine: int,
        target: str | None,
        threads: int,
        cpu: str | None,
        timeout: float,
        device: str | None,
        /,
    ) -> Session: ...
    def tune(self, feed: dict[str, Any], /) -> list[NDArray[Any]]: ...
    def run(self, feed: dict[str, Any], /) -> list[NDArray[Any]]: ...
    def reset(self) -> None: ...
    def instruction_set(self) -> str: ...
    def costs(self) -> tuple[Any, ...]: ...

def opencl_devices() -> list[tuple[Any, ...]]: ...
def cpu_target(cpu: str | None, /) -> str | None: ...
def quantize(
    module: Module,
    request: tuple[Any, ...],
    data: tuple[Any, ...],
    how: tuple[Any, ...],
    output: bytes | None,
    shows_progress: bool,
    /,
) -> tuple[
    bytes, str, list[tuple[str, str, str, float, float]], tuple[float, float, float, float]
]: ...
