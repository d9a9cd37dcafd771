"""Measures the device VM on an emulated Cortex-M4, beside generated C. The tests share its client.

usage: device_vm.py [OPTION OF nnkiln compile]...
"""

import json
import os
import re
import select
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from suite import MODELS, ROOT

NNKILN = Path(os.environ.get("NNKILN_BUILD", ROOT / "build" / "release")) / "nnkiln"
HARNESS = ROOT / "src" / "harness"
SERVER = [f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}", str(ROOT / "bench" / "device_server.c")]
STRICT = ["-Wall", "-Wextra", "-Werror"]
CORTEX_M4 = ["arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m4", "-mfloat-abi=hard"]
STATUSES = re.findall(
    r"^    NNKILN_DEVICE_(\w+)", (ROOT / "include/nnkiln/device.h").read_text(), re.MULTILINE
)
TINY = {
    "keyword spotting": MODELS / "mlperf-kws/kws_ref_model.tflite",
    "ResNet-8": MODELS / "mlperf-resnet/pretrainedResnet_quant.tflite",
    "visual wake words": MODELS / "mlperf-vww/vww_96_int8.tflite",
    "anomaly detection": MODELS / "mlperf-ad/ad01_int8.tflite",
}


def call(*command: object) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=600)
    if result.returncode:
        raise RuntimeError(f"{' '.join(words)}\n{result.stderr}")
    return result.stdout


class Port(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    scale: float
    zero_point: int


class Reply(NamedTuple):
    status: str
    instruction: int
    opcode: int
    ram_bytes: int
    stack_bytes: int
    input_count: int
    output_count: int


class Device:
    """Talks to device_server.c."""

    def __init__(self, command: Sequence[object], counts: bool = False) -> None:
        self.process = subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.counts = counts
        self.functions: dict[str, int] = {}
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def _send(self, words: Sequence[int], data: bytes = b"") -> None:
        assert self.process.stdin
        self.process.stdin.write(struct.pack(f"<{len(words)}i", *words) + data)
        self.process.stdin.flush()

    def _read(self, count: int) -> bytes:
        assert self.process.stdout
        data, pipe = bytearray(), self.process.stdout.fileno()
        while len(data) < count:
            if not select.select([pipe], [], [], 120)[0]:
                raise RuntimeError("the device hangs")
            if not (more := os.read(pipe, count - len(data))):
                raise RuntimeError("the device stopped")
            data += more
        return bytes(data)

    def _reply(self) -> Reply:
        status, *rest = struct.unpack("<7i", self._read(28))
        return Reply(STATUSES[status], *rest)

    def _port(self) -> Port:
        element, rank, zero_point, scale, *shape = struct.unpack("<3if8i", self._read(48))
        known = element in onnx.helper.get_all_tensor_dtypes()
        dtype = onnx.helper.tensor_dtype_to_np_dtype(element) if known else np.dtype("V0")
        return Port(dtype, tuple(shape[:rank]), scale, zero_point)

    def open_in(
        self, module: bytes, ram_bytes: int, dimensions: Sequence[int] = (), skew: int = 0
    ) -> Reply:
        self._send([0, skew, len(module), ram_bytes, len(dimensions), *dimensions], module)
        reply = self._reply()
        self.inputs = [self._port() for _ in range(reply.input_count)]
        self.outputs = [self._port() for _ in range(reply.output_count)]
        return reply

    def open(self, module: bytes, dimensions: Sequence[int] = ()) -> Reply:
        """In exactly the RAM that the module asks for."""
        reply = self.open_in(module, 1 << 16, dimensions)
        if reply.status not in ("OK", "NEEDS_RAM") or reply.ram_bytes > 1 << 27:
            return reply
        return self.open_in(module, reply.ram_bytes, dimensions)

    def run(self, inputs: Sequence[NDArray[Any]]) -> tuple[Reply, list[NDArray[Any]]]:
        assert [(x.dtype, x.shape) for x in inputs] == [port[:2] for port in self.inputs]
        self._send([1], b"".join(x.tobytes() for x in inputs))
        self.functions = {}
        while self.counts and (count := struct.unpack("<2Q", self._read(16)))[0]:
            self.functions[self._read(count[1]).decode()] = count[0]
        reply = self._reply()
        return reply, [
            np.frombuffer(self._read(dtype.itemsize * int(np.prod(shape))), dtype).reshape(shape)
            for dtype, shape, *_ in (self.outputs if reply.status == "OK" else [])
        ]

    def reset(self) -> Reply:
        self._send([2])
        return self._reply()


def on_host(folder: Path, *flags: str) -> Device:
    """Builds the VM that `nnkiln runtime` wrote there, and starts it."""
    sources = [*sorted(folder.glob("*.c")), *SERVER, HARNESS / "posix.c"]
    call("cc", *flags, *STRICT, *sources, "-lm", "-o", folder / "server")
    return Device([folder / "server"])


def cortex_m4_objects(folder: Path) -> list[Path]:
    """The VM for size, and its kernels for speed."""
    for name, level in ("nnkiln_device", "-Os"), ("nnkiln_device_kernels", "-O2"):
        source = folder / f"{name}.c"
        call(*CORTEX_M4, level, "-ffreestanding", *STRICT, "-c", source, "-o", folder / f"{name}.o")
    return [folder / "nnkiln_device.o", folder / "nnkiln_device_kernels.o"]


def on_cortex_m4(folder: Path, counts: bool = False) -> Device:
    places = {
        "boot": 0,
        "flash": 0,
        "ram": 0x20000000,
        "ram_bytes": 4 << 20,
        "stack_room": 260 << 10,
    }
    board = [f"-Wl,--defsym=nk_{name}={value}" for name, value in places.items()]
    board += ["-nostartfiles", "-Wl,-e,nk_start,--gc-sections", f"-T{HARNESS / 'board.ld'}"]
    sources = [
        *cortex_m4_objects(folder),
        *SERVER,
        HARNESS / "cortex_m.c",
        HARNESS / "semihosting.c",
    ]
    call(*CORTEX_M4, "-O2", *board, *sources, "-lm", "-o", folder / "firmware")
    qemu = ["qemu-system-arm", "-M", "mps2-an386", "-nodefaults", "-display", "none"]
    if counts:
        plugin = folder / "count.so"
        call("cc", "-O2", "-fPIC", "-shared", SERVER[0], HARNESS / "count.c", "-o", plugin)
        qemu += ["-plugin", str(plugin)]
    return Device([*qemu, "-semihosting", "-kernel", folder / "firmware"], counts)


def flash_bytes(compiled: Path) -> int:
    """Text and constants, with the helpers that they need from libgcc."""
    joined = compiled.with_suffix(".joined")
    call(*CORTEX_M4, "-nostdlib", "-r", compiled, "-lgcc", "-o", joined)
    return int(call("arm-none-eabi-size", joined).splitlines()[1].split()[0])


def measure_sizes(folder: Path) -> None:
    for kernels in "micro_copy", "micro_conv", "bytes", "integers", "all":
        call(NNKILN, "runtime", "--kernels", kernels, "--target=cortex-m4", "-o", folder)
        sizes = " | ".join(f"{flash_bytes(part):,}" for part in cortex_m4_objects(folder))
        print(f"| `{kernels}` | {sizes} |")


def measure(folder: Path, options: list[str]) -> None:
    options = ["--target=cortex-m4", "--io=arena", *options]
    modules = {name: folder / f"{path.stem}.nnk" for name, path in TINY.items()}
    for name, path in TINY.items():
        call(NNKILN, "compile", path, "-o", modules[name], *options)
    print(call(NNKILN, "runtime", *modules.values(), "--target=cortex-m4", "-o", folder), end="")
    with on_cortex_m4(folder, counts=True) as device:
        for part in "nnkiln_device", "nnkiln_device_kernels":
            print(f"{part}.c: {flash_bytes(folder / f'{part}.o'):,} bytes")
        print("| Model | Module | Block | Stack | C's RAM | Instructions | C's | Ratio |")
        for name, path in TINY.items():
            opened = device.open(modules[name].read_bytes())
            random = np.random.default_rng(0)
            feed = [random.integers(-128, 128, p.shape).astype(p.dtype) for p in device.inputs]
            ran, _ = device.run(feed)
            assert opened.status == ran.status == "OK"
            c = json.loads(call(NNKILN, "bench", path, "--json", *options))
            total = sum(device.functions.values())
            stack = max(opened.stack_bytes, ran.stack_bytes)
            figures = modules[name].stat().st_size, opened.ram_bytes, stack, c["ram_bytes"]
            cells = " | ".join(f"{n:,}" for n in (*figures, total, c["instructions"]))
            print(f"| {name} | {cells} | {total / c['instructions']:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        measure_sizes(Path(temporary))
        measure(Path(temporary), sys.argv[1:])
