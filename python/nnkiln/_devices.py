"""The OpenCL devices."""

from dataclasses import dataclass

from ._native import opencl_devices


@dataclass(frozen=True)
class Device:
    name: str
    kind: str
    """`GPU`, `CPU` or `other`."""
    platform: str
    version: str
    driver: str
    compute_units: int
    memory_bytes: int
    largest_buffer_bytes: int
    is_default: bool


def devices() -> list[Device]:
    """A session's `device` is a position in this list. With none, `Error` says why."""
    return [Device(*fields) for fields in opencl_devices()]
