"""The package as pip installs it."""

import os
import sys

import pytest

from suite import ROOT
from tools import execute

SCRIPT = """import nnkiln, numpy, sys
for engine in "vm", "c":
    session = nnkiln.InferenceSession(sys.argv[1], engine=engine)
    (port,) = session.get_inputs()
    print(session.run(None, {port.name: numpy.zeros([1, *port.shape[1:]], "f")})[0].shape)
print(nnkiln.__file__)
"""


@pytest.mark.toolchain
def test_pip_installs_the_extension_and_the_command(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    execute(*pip, "--target", tmp_path, ROOT)
    model, environment = ROOT / "examples/digits/digits.onnx", os.environ | {"PYTHONPATH": tmp_path}
    lines = execute(sys.executable, "-c", SCRIPT, model, env=environment).decode().splitlines()
    assert lines == ["(1, 10)", "(1, 10)", str(tmp_path / "nnkiln/__init__.py")]
    assert b"output" in execute(tmp_path / "bin/nnkiln", "inspect", model)
