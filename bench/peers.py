"""Finds the peers' C libraries and headers."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from importlib.metadata import Distribution, distribution, distributions
from pathlib import Path

import tflite_client
from suite import ROOT

TITLES = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "litert": "LiteRT",
    "tflite": "TFLite",
}


def _distribution(peer: str) -> Distribution:
    if peer != "tflite":
        return distribution("ai-edge-litert" if peer == "litert" else peer)
    folders = [str(folder) for folder in tflite_client.VENV.glob("lib/*/site-packages")]
    return next(
        d for d in distributions(path=folders) if d.name in ("tensorflow", "tensorflow_cpu")
    )


def _find(peer: str, pattern: str) -> Path:
    return next(Path(str(_distribution(peer).locate_file(""))).glob(pattern))


def _onnxruntime_headers() -> Path:
    """The wheel has the library but no header. An older header works with a newer library."""
    if "ORT_INCLUDE" in os.environ:
        return Path(os.environ["ORT_INCLUDE"])
    prefix = ROOT / "build" / "onnxruntime-headers"
    if not prefix.exists():
        conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
        if not conda:
            raise SystemExit(
                "install micromamba, or set ORT_INCLUDE to the folder of onnxruntime_c_api.h"
            )
        command = [conda, "create", "-qy", "--no-deps", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*command, "onnxruntime-cpp=*=*cpu*"], check=True, stdout=subprocess.DEVNULL)
    return next(prefix.rglob("onnxruntime_c_api.h")).parent


def include_flags() -> list[str]:
    return [f"-isystem{_onnxruntime_headers()}", f"-isystem{_find('openvino', 'openvino/include')}"]


def link_flags(peer: str, folder: Path) -> list[str]:
    """`folder` may get a link under the name that the loader will look for."""
    patterns = {
        "onnxruntime": "onnxruntime/capi/libonnxruntime.so.*",
        "openvino": "openvino/libs/libopenvino_c.so*",
        "litert": "ai_edge_litert/libLiteRt.so",
        "tflite": "tensorflow/libtensorflow_cc.so.2",
    }
    library = _find(peer, patterns[peer])
    if peer != "onnxruntime":
        return [str(library), f"-Wl,-rpath,{library.parent}"]
    (folder / "libonnxruntime.so.1").symlink_to(library)
    return [str(library), f"-Wl,-rpath,{folder}"]


def versions(names: Iterable[str]) -> str:
    *others, last = (f"{TITLES[name]} {_distribution(name).version}" for name in names)
    return f"{', '.join(others)} and {last}" if others else last
