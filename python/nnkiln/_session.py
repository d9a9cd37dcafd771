"""InferenceSession, which stands in for ONNX Runtime's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from ._costs import Costs
from ._module import Dims, Io, Model, Optimize, Pins, Precision, Quant, Shapes, Source, State
from ._native import Error, Module, Session, cpu_target
from ._ort_options import (
    GraphOptimizationLevel,
    ModelMetadata,
    RunOptions,
    SessionOptions,
    get_available_providers,
)
from ._ports import NodeArg, describe, ports_of
from ._runner import Runner, Specializer

FREE_BOUND = 10**9
ENGINES = ["vm", "c", "opencl", "emulator"]


def _start(engine: tuple[Any, ...], module: Module) -> Session:
    return Session(module, *engine)


class InferenceSession:
    """Runs an ONNX or TFLite model, or a `.nnk` module. Calls release the GIL, and may overlap."""

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[object] | None = None,
        provider_options: Sequence[object] | None = None,
        *,
        threads: int | None = None,
        engine: Literal["vm", "c", "opencl", "emulator"] = "vm",
        device: int | str | None = None,
        target: str | None = None,
        cpu: str | None = None,
        timeout: float = 0,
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
    ) -> None:
        if engine not in ENGINES:
            raise Error(f"the engine must be 'vm', 'c', 'opencl' or 'emulator', not {engine!r}")
        self._options = options = sess_options or SessionOptions()
        if threads is None:
            threads = options.intra_op_num_threads or 1
        if options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL:
            optimize = False
        dims = {**options.dimension_overrides, **(dims or {})}
        target = target or cpu_target(cpu) or ("opencl" if engine == "opencl" else None)
        kind = ENGINES.index("emulator" if cpu else engine)
        self._start = partial(
            _start, (kind, target, threads, cpu, timeout, None if device is None else str(device))
        )
        self._load(
            Source(
                path_or_bytes,
                shapes or {},
                dims,
                pins or {},
                state or {},
                optimize,
                precision,
                quant,
                signature,
                target,
                ram_limit,
                io,
            )
        )

    def _load(self, source: Source) -> None:
        module = source.open(specialize=True)
        self._runner = None if module.needs_examples() else Runner(module, self._start)
        self._metadata = module.metadata()
        hidden = {*source.pins, *source.state.values()}
        self._inputs = [p for p in ports_of(module, outputs=False) if p.name not in hidden]
        self._outputs = [p for p in ports_of(module, outputs=True) if p.name not in source.state]
        self._specializer = Specializer(source, self._inputs, self._start)
        self._run = self._runner.run if self._runner else self._specializer.run
        self._source, self._portable_source = source, source.portable()
        self._positions = {port.name: i for i, port in enumerate(self.get_outputs())}

    def __getstate__(self) -> tuple[Any, ...]:
        if (self._runner or self._specializer).holds_state:
            raise Error("a session's state cannot be pickled; call reset() first")
        return self._options, self._start, self._portable_source

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._options, self._start, source = state
        self._load(source)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs, or all of them for None."""
        feed = input_feed if type(input_feed) is dict else dict(input_feed)
        try:
            results = self._run(feed)
        except Error:
            if not self._allow_empty(feed):
                raise
            results = self._run(feed)
        if not output_names:
            return results
        try:
            return [results[self._positions[name]] for name in output_names]
        except KeyError as missing:
            known = list(self._positions)
            raise Error(f"there is no output {missing}; the model has {known}") from None

    def _allow_empty(self, feed: dict[str, Any]) -> bool:
        """A free dimension is compiled to be at least 1, so compile again if one is 0 here."""
        empty = {
            name
            for port in self._inputs
            for name, size in zip(
                port.shape, getattr(feed.get(port.name), "shape", ()), strict=False
            )
            if size == 0 and isinstance(name, str) and name not in self._source.dims
        }
        if not empty or not self._runner or self._source.state:
            return False
        dims = dict.fromkeys(empty, (0, FREE_BOUND))
        self._load(replace(self._source, dims={**self._source.dims, **dims}))
        return True

    def tune(self, input_feed: Mapping[str, Any]) -> None:
        """Search for the OpenCL device's best tiles on these inputs, cache them, and reset."""
        feed = dict(input_feed)
        self.run(None, feed)
        runner = self._current()
        taken = {port.name for port in ports_of(runner.module, outputs=False)}
        runner.tune({name: value for name, value in feed.items() if name in taken})
        self._load(self._source)

    def reset(self) -> None:
        """Zero the state, empty its caches, and restart any random numbers."""
        (self._runner or self._specializer).reset()

    def get_inputs(self) -> list[NodeArg]:
        return describe(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return describe(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        fields, properties = self._metadata
        return ModelMetadata(*fields, dict(properties))

    def _current(self) -> Runner:
        return self._runner or self._specializer.latest()

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def set_providers(
        self,
        providers: Sequence[object] | None = None,
        provider_options: Sequence[object] | None = None,
    ) -> None:
        """Only `engine` chooses where a session runs."""

    def get_session_options(self) -> SessionOptions:
        return self._options

    @property
    def instruction_set(self) -> str:
        """The kernels in use, such as `avx2` or `neon`; an emulated CPU; or a device."""
        return self._current().session.instruction_set()

    def costs(self) -> Costs:
        """The flash, RAM and instructions of the last run, if it was under an emulator."""
        return Costs(*self._current().session.costs())

    def graph(self) -> str:
        """The optimised graph, as `nnkiln inspect --graph` prints it."""
        return self._current().module.listing(False)

    def bytecode(self) -> str:
        return self._current().module.listing(True)
