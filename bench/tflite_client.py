"""Talks to tests/tflite_server.py, which runs in TensorFlow's own environment."""

import atexit
import functools
import os
import pickle
import subprocess
from pathlib import Path
from typing import Any

from suite import ROOT

VENV = Path(os.environ.get("TFLITE_VENV", ROOT / "build" / "tflite-venv"))


@functools.cache
def _server() -> subprocess.Popen[bytes]:
    environment = {**os.environ, "PYTHONPATH": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
    command = [VENV / "bin" / "python", ROOT / "tests" / "tflite_server.py"]
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
    )
    atexit.register(process.communicate)
    return process


def call(name: str, *arguments: Any, **options: Any) -> Any:
    process = _server()
    assert process.stdin and process.stdout
    pickle.dump((name, arguments, options), process.stdin)
    process.stdin.flush()
    try:
        result, failure = pickle.load(process.stdout)
    except EOFError:
        _server.cache_clear()
        result, failure = None, "TensorFlow crashed"
    assert failure is None, failure
    return result
