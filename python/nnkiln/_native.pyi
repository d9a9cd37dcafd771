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
        fix_batch: bool,
        unoptimized: bool,
        verify: bool,
        /,
    ) -> Module: ...
    def ports(self, outputs: bool, /) -> list[tuple[str, str, list[int | str]]]: ...
    def notes(self) -> str: ...
    def save(self, path: bytes, /) -> None: ...
    def emit_c(
        self, directory: bytes, name: str, target: str | None, threads: int, weights: int, /
    ) -> tuple[int, int, int, int]: ...
    def listing(self, bytecode: bool, /) -> str: ...

class Session:
    def __new__(
        cls, module: Module, c_engine: bool, target: str | None, threads: int, /
    ) -> Session: ...
    def run(self, feed: dict[str, Any], /) -> list[NDArray[Any]]: ...
    def instruction_set(self) -> str: ...
