"""Runs a compiled module, or one module for each kind of call where a model needs that."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from threading import Lock
from typing import Any

from numpy.typing import NDArray

from ._module import Source
from ._native import Error, Module, Session
from ._ports import Port, Presenter, as_tensors, ports_of

Tensors = dict[str, NDArray[Any]]
CACHED_MODULES = 32


class Runner:
    def __init__(self, module: Module, start: Callable[[Module], Session]) -> None:
        self.module = module
        self.session = start(module)
        self._present = Presenter(ports_of(module, outputs=True))
        self._turn = Lock() if module.is_stateful() else None
        self.holds_state = False
        is_plain = not (self._turn or self._present.is_needed)
        self.run: Callable[[dict[str, Any]], list[Any]] = (
            self.session.run if is_plain else self._run
        )

    def _run(self, feed: dict[str, Any]) -> list[Any]:
        with self._turn or Lock():
            self.holds_state = self._turn is not None
            return self._present(self.session.run(feed))

    def tune(self, feed: dict[str, Any]) -> None:
        with self._turn or Lock():
            self.session.tune(feed)

    def reset(self) -> None:
        with self._turn or Lock():
            self.session.reset()
            self.holds_state = False


class Specializer:
    """Compiles on each new kind of call, and keeps the most recently used modules."""

    def __init__(
        self, source: Source, inputs: list[Port], start: Callable[[Module], Session]
    ) -> None:
        self._source, self._inputs, self._start = source, inputs, start
        self._runners: dict[Hashable, tuple[Runner, frozenset[str]]] = {}
        self._pinned: frozenset[str] = frozenset()
        self._lock = Lock()

    def _key(self, tensors: Tensors) -> Hashable:
        """A stateful model keeps one module, and so one state, whatever the shapes."""
        return frozenset(
            (
                name,
                None if self._source.state else x.shape,
                x.tobytes() if name in self._pinned else None,
            )
            for name, x in tensors.items()
        )

    def _compile(self, tensors: Tensors) -> tuple[Runner, frozenset[str]]:
        if self._source.state and self._runners:
            raise Error(f"{sorted(self._pinned)} cannot change while the session holds state")
        source = self._source
        if any(x.size == 0 for x in tensors.values()):
            source = replace(source, shapes={name: x.shape for name, x in tensors.items()})
        module = source.open(specialize=True, examples=tensors)
        taken = {port.name for port in ports_of(module, outputs=False)}
        return Runner(module, self._start), frozenset(tensors) - taken

    def run(self, feed: dict[str, Any]) -> list[Any]:
        tensors = as_tensors(self._inputs, feed)
        with self._lock:
            entry = self._runners.pop(self._key(tensors), None) or self._compile(tensors)
            if not entry[1] <= self._pinned:
                self._pinned |= entry[1]
                self._runners.clear()
            self._runners[self._key(tensors)] = entry
            if len(self._runners) > CACHED_MODULES:
                del self._runners[next(iter(self._runners))]
        runner, pinned = entry
        return runner.run({name: x for name, x in tensors.items() if name not in pinned})

    @property
    def holds_state(self) -> bool:
        with self._lock:
            return any(runner.holds_state for runner, _ in self._runners.values())

    def latest(self) -> Runner:
        if not self._runners:
            raise Error("this model is compiled on its first call")
        return next(reversed(self._runners.values()))[0]

    def reset(self) -> None:
        with self._lock:
            for runner, _ in self._runners.values():
                runner.reset()
