"""Runs models on OpenCL in a process of their own, under Oclgrind or a spy."""

import json
import os
from pathlib import Path

import numpy as np

import tools

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt.so")
SPY = tools.BUILD / "tests/c/libspy_opencl.so"


def under_oclgrind(lanes=4):
    """Optimised code may have integers of odd widths, which Oclgrind computes wrongly, and
    inlining alone leaves hints that it does not know."""
    return {
        "NNKILN_OPENCL_LIBRARY": str(tools.need_file(OCLGRIND)),
        "NNKILN_OPENCL_LANES": str(lanes),
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable -Dalways_inline=unused",
        "OCLGRIND_CHECK_API": "1",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_UNIFORM_WRITES": "1",
        "OCLGRIND_MAX_ERRORS": "3",
        "OCLGRIND_NUM_THREADS": "1",
    }


def under_spy(**variables):
    return {"NNKILN_OPENCL_LIBRARY": str(SPY)} | {
        f"SPY_{k.upper()}": str(v) for k, v in variables.items()
    }


def command(*arguments, variables=None, status=0):
    return tools.cli(
        *arguments, "--engine", "opencl", env=os.environ | (variables or {}), status=status
    )


def report(*arguments, variables=None):
    return json.loads(command(*arguments, "--json", variables=variables).stdout)


def run(g, folder, *options, variables=None, status=0):
    """Returns the outputs, and what the command printed as errors."""
    np.savez(folder / "inputs.npz", **g.feed)
    model, inputs, outputs = (
        g.save(folder / "model.onnx"),
        folder / "inputs.npz",
        folder / "outputs",
    )
    result = command(
        "run", model, inputs, "-o", outputs, *options, variables=variables, status=status
    )
    return [
        np.load(outputs / f"{name}.npy") for name in g.outputs if not result.returncode
    ], result.stderr


def split_of(g, folder, *options):
    return report("inspect", g.save(folder / "model.onnx"), *options)
