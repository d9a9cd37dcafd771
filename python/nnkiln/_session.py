"""InferenceSession, which stands in for ONNX Runtime's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._module import Dims, Model, Pins, Shapes, open_module
from ._native import Error, Session
from ._ort_options import (
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
)

_ONNX_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A dynamic dimension appears as its name."""

    name: str
    type: str
    shape: list[int | str]


class InferenceSession:
    """Runs an ONNX model or a `.nnk` module. Calls release the GIL, and may overlap."""

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[object] | None = None,
        provider_options: Sequence[object] | None = None,
        *,
        threads: int | None = None,
        engine: Literal["vm", "c"] = "vm",
        target: str | None = None,
        shapes: Shapes | None = None,
        dims: Dims | None = None,
        pins: Pins | None = None,
        optimize: bool = True,
    ) -> None:
        if engine not in ("vm", "c"):
            raise Error(f"the engine must be 'vm' or 'c', not {engine!r}")
        self._options = options = sess_options or SessionOptions()
        if threads is None:
            threads = options.intra_op_num_threads or 1
        optimize &= options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        dims = {**options.dimension_overrides, **(dims or {})}
        self._module = open_module(path_or_bytes, shapes, dims, pins, optimize=optimize)
        self._session = Session(self._module, engine == "c", target, threads)
        self._positions = {port.name: i for i, port in enumerate(self.get_outputs())}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs, or all of them for None."""
        results = self._session.run(input_feed if type(input_feed) is dict else dict(input_feed))
        if not output_names:
            return results
        try:
            return [results[self._positions[name]] for name in output_names]
        except KeyError as missing:
            known = list(self._positions)
            raise Error(f"there is no output {missing}; the model has {known}") from None

    def _ports(self, outputs: bool) -> list[NodeArg]:
        return [
            NodeArg(name, f"tensor({_ONNX_NAMES.get(element, element)})", shape)
            for name, element, shape in self._module.ports(outputs)
        ]

    def get_inputs(self) -> list[NodeArg]:
        return self._ports(outputs=False)

    def get_outputs(self) -> list[NodeArg]:
        return self._ports(outputs=True)

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def set_providers(
        self,
        providers: Sequence[object] | None = None,
        provider_options: Sequence[object] | None = None,
    ) -> None:
        """nnkiln always runs on the CPU."""

    def get_session_options(self) -> SessionOptions:
        return self._options

    @property
    def instruction_set(self) -> str:
        """The kernels in use: `avx512`, `avx2`, `neon` or `generic`."""
        return self._session.instruction_set()

    def graph(self) -> str:
        """The optimised graph, as `nnkiln inspect --graph` prints it."""
        return self._module.listing(False)

    def bytecode(self) -> str:
        return self._module.listing(True)
