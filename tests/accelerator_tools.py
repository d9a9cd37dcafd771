"""Simulates and executes graphs on accelerators, through the command."""

import json

import numpy as np

import tools


def description(dataflow="ws", rows=8, cols=4, size=4096, **more):
    scratchpads = {name: {"bytes": size} for name in ("input", "weights", "output")}
    array = {"rows": rows, "cols": cols, "dataflow": dataflow}
    return {"array": array, "scratchpads": scratchpads} | more


def named(accelerator, folder):
    if isinstance(accelerator, str):
        return accelerator
    (folder / "accelerator.json").write_text(json.dumps(accelerator))
    return folder / "accelerator.json"


def command(model, accelerator, folder, *options, status=0):
    path = model.save(folder / "model.onnx") if hasattr(model, "feed") else model
    given = named(accelerator, folder)
    return tools.cli("simulate", path, "--accelerator", given, *options, status=status)


def simulate(model, accelerator, folder, *options):
    return json.loads(command(model, accelerator, folder, "--json", *options).stdout)


def execute(model, feed, accelerator, folder, *options):
    """Returns the report, once the bytes that were counted prove to be those predicted."""
    np.savez(folder / "inputs.npz", **feed)
    report = simulate(model, accelerator, folder, folder / "inputs.npz", "--execute", *options)
    assert report["execution"]["dma_bytes"] == report["dma_bytes"]
    return report


def tiled(report):
    return [layer for layer in report["layers"] if layer["runs_on"] == "accelerator"]
