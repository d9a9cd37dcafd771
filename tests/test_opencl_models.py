"""Real models run wholly on the OpenCL device, and agree with the CPU."""

import pytest

import nnkiln
import opencl_tools
import tools
from accuracy import Reference, distance
from graphs import assert_close
from suite import EXPORTED, INT8_MINILM, INT8_MODELS, SUITE, make_feed

RECURRENT = {"GTCRN", "DTLN", "Silero VAD"}
IN_CI = {
    "MNIST",
    "Iris MLP",
    "Magika",
    "YuNet",
    "DTLN",
    "MLPerf keywords",
    "MLPerf ResNet-8",
    "MLPerf anomalies",
    "Micro speech",
}
pytestmark = pytest.mark.toolchain


def each(entries, is_quick=lambda entry: entry.name in IN_CI):
    return pytest.mark.parametrize(
        "entry",
        [pytest.param(e, id=e.name, marks=[pytest.mark.slow] * (not is_quick(e))) for e in entries],
    )


@each(SUITE + INT8_MODELS, lambda entry: entry.path.parent != EXPORTED)
def test_only_recurrent_cells_are_left_to_the_cpu(entry):
    split = opencl_tools.report("inspect", tools.need_file(entry.path))
    assert {layer["operator"] for layer in split["cpu_layers"]} == (
        {"recurrent"} if entry.name in RECURRENT else set()
    )


@each(SUITE)
def test_float_models(entry):
    case = Reference(tools.need_file(entry.path), make_feed(entry))
    assert (
        case.wrong_outputs(
            nnkiln.InferenceSession(entry.path, engine="opencl").run(None, case.feed)
        )
        == []
    )


def on_both(entry, seed=0, **options):
    feed = make_feed(entry, seed)
    return [
        nnkiln.InferenceSession(entry.path, **o).run(None, feed)
        for o in ({"engine": "opencl"} | options, {})
    ]


@each([entry for entry in INT8_MODELS if entry != INT8_MINILM])
def test_integer_models_give_the_cpus_bits(entry):
    tools.need_file(entry.path)
    assert_close(*on_both(entry), tolerance=0)


@pytest.mark.slow
def test_dynamic_quantization_drifts_no_more_than_between_cpus():
    """Its floats round differently on each device, and then fall on other levels."""
    tools.need_file(INT8_MINILM.path)
    (ours, *_), (cpu, *_) = on_both(INT8_MINILM)
    (other, *_), _ = on_both(INT8_MINILM, engine="vm", target="generic")
    assert distance(ours, cpu) <= 2 * distance(other, cpu)


@each([entry for entry in SUITE if entry.name in ("MNIST", "DTLN", "MobileNetV2", "MiniLM-L6")])
def test_standalone_c(entry, tmp_path):
    case = Reference(tools.need_file(entry.path), make_feed(entry))
    folder = nnkiln.compile(entry.path, tmp_path / "c", name="model", target="opencl").path
    program = tools.build_program(
        folder, case.feed, case.outputs, before="model_open(arena, NULL);"
    )
    assert case.wrong_outputs(tools.run_program(program, case.feed, case.outputs)) == []
