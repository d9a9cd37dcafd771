"""Finds the peers' C libraries and headers."""

import os
import shutil
import subprocess
from importlib.metadata import distribution
from pathlib import Path

from suite import ROOT


def _package(name: str) -> Path:
    return Path(str(distribution(name).locate_file(name)))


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
    return [f"-isystem{_onnxruntime_headers()}", f"-isystem{_package('openvino') / 'include'}"]


def link_flags(peer: str, folder: Path) -> list[str]:
    """`folder` may get a link under the name that the loader will look for."""
    if peer == "openvino":
        library = next((_package("openvino") / "libs").glob("libopenvino_c.so*"))
        return [str(library), f"-Wl,-rpath,{library.parent}"]
    library = next((_package("onnxruntime") / "capi").glob("libonnxruntime.so.*"))
    (folder / "libonnxruntime.so.1").symlink_to(library)
    return [str(library), f"-Wl,-rpath,{folder}"]


def versions() -> str:
    onnxruntime, openvino = (distribution(name).version for name in ("onnxruntime", "openvino"))
    return f"ONNX Runtime {onnxruntime} and OpenVINO {openvino}"
