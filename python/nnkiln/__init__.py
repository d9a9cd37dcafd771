"""Compile neural networks to standalone C, or run them. `import nnkiln as ort` also works."""

from ._compile import CompileResult, compile
from ._costs import Costs
from ._devices import Device, devices
from ._native import VERSION, Error
from ._ort_options import (
    ExecutionMode,
    GraphOptimizationLevel,
    ModelMetadata,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._ports import NodeArg
from ._quantize import LayerError, QuantizeResult, quantize
from ._session import InferenceSession
from ._simulate import simulate

__version__ = VERSION

__all__ = [
    "CompileResult",
    "Costs",
    "Device",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "LayerError",
    "ModelMetadata",
    "NodeArg",
    "QuantizeResult",
    "RunOptions",
    "SessionOptions",
    "compile",
    "devices",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "quantize",
    "set_default_logger_severity",
    "simulate",
]
