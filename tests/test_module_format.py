"""A module that was edited and given a valid checksum is refused, or runs inside its memory."""

import struct

import numpy as np
import pytest

import nnkiln
from graphs import Graph, small_network
from quantized_sweeps import Quantized

HEADER = struct.Struct("<4sIQQQ")


def mix(state, word):
    product = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
    return product ^ product >> 29


def digest(seed, data):
    states = [1, 2, 3, 4]
    for i, (word,) in enumerate(struct.iter_unpack("<Q", data + bytes(-len(data) % 32))):
        states[i % 4] = mix(states[i % 4], word)
    for word in len(data), *states:
        seed = mix(seed, word)
    return seed


def numbers(code):
    value = shift = 0
    for byte in code:
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield value >> 1 ^ -(value & 1)
            value = shift = 0


def constant_sizes(code):
    """Follows docs/module-format.md. Names here are ASCII, so each of their bytes is one number."""
    stream = numbers(code)

    def skip(count):
        for _ in range(count):
            next(stream)

    ports_in_arena = next(stream)
    for _ in range(next(stream)):
        skip(next(stream) + 4)
    for _ in "inputs", "outputs":
        for _ in range(next(stream)):
            skip(next(stream) + 1)
            for _ in range(next(stream)):
                skip(next(stream) if next(stream) & 1 else 0)
            skip(4 + 6 * ports_in_arena)
    return [next(stream) for _ in range(next(stream))]


class Module:
    def __init__(self, data):
        self.data, self.fields = data, HEADER.unpack_from(data)[:-1]
        end = HEADER.size + self.fields[-1]
        self.code, self.constants = data[HEADER.size : end], []
        for size in constant_sizes(self.code):
            start = end + -end % 64
            end = start + size
            self.constants.append(data[start:end])

    def with_code(self, code):
        checksum = digest(0, code)
        for constant in self.constants:
            checksum = digest(checksum, constant)
        return HEADER.pack(*self.fields, checksum) + code + self.data[HEADER.size + len(code) :]


def chain(declared=None):
    g = Graph()
    x = g.Conv(g.input(1, 2, 70, 60, declared=declared), g.normal(16, 2, 1, 1))
    x = g.Conv(x, g.normal(16, 1, 3, 3), group=16, pads=[1] * 4)
    return g.output(g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2]))


def lookups():
    g = Graph()
    x = g.Gather(g.input(6, 4), g.input(value=np.int64([[1, 5], [0, 2]])))
    states = g.LSTM(x, g.normal(1, 12, 4), g.normal(1, 12, 3), hidden_size=3)
    resized = g.Resize(states, "", np.float32([1, 1, 2, 1.5]), mode="linear")
    return g.output(g.CumSum(resized, np.int64(2)), g.TopK(x, [2], outputs=2)[1])


def quantized(declared=None):
    g = Quantized()
    x = g.round_trip(g.input(1, 3, 6, 5, declared=declared))
    x = g.round_trip(g.conv(x, 3, 24, (3, 3), zeros=True, pads=[1] * 4))
    y = g.round_trip(g.Tanh(g.round_trip(g.conv(x, 24, 24, (3, 3), 24, pads=[1] * 4))))
    y = g.round_trip(g.Add(x, y))
    mean = g.round_trip(g.AveragePool(y, kernel_shape=[6, 5]))
    g.finish(g.Mul(y, g.round_trip(g.conv(mean, 24, 24, (1, 1)))))
    return g


MODELS = {
    "static": small_network,
    "dynamic": lambda: small_network(declared=["n", 3, "h", "w"]),
    "chain": chain,
    "dynamic chain": lambda: chain([1, 2, "h", "w"]),
    "lookups": lookups,
    "quantized": quantized,
    "dynamic quantized": lambda: quantized(["n", 3, 6, 5]),
}


def module_of(g, folder, **options):
    nnkiln.compile(g.bytes(), folder / "model.nnk", **options)
    return Module((folder / "model.nnk").read_bytes())


@pytest.mark.parametrize("name", MODELS)
def test_the_documented_checksum(name, tmp_path):
    module = module_of(MODELS[name](), tmp_path)
    assert module.with_code(module.code) == module.data


def assert_edits_are_safe(g, folder, values_for, run_on=None, **plan):
    module, outcomes = module_of(g, folder, **plan), set()
    for position, byte in enumerate(module.code):
        for value in values_for(byte):
            code = module.code[:position] + bytes([value & 255]) + module.code[position + 1 :]
            try:
                nnkiln.InferenceSession(module.with_code(code), target=run_on).run(None, g.feed)
                outcomes.add("ran")
            except nnkiln.Error:
                outcomes.add("refused")
    assert outcomes == {"ran", "refused"}


@pytest.mark.parametrize("name", MODELS)
def test_edited_code(name, tmp_path):
    g = MODELS[name]()
    assert_edits_are_safe(g, tmp_path, lambda byte: (0, byte + 2, int(g.random.integers(256))))


@pytest.mark.parametrize("run_on", [None, "rv32imc"])
def test_edited_streams(run_on, tmp_path):
    g = Quantized()
    x = g.round_trip(g.conv(g.image(40, 9, 4), 4, 24, (3, 3), pads=[1] * 4))
    y = g.round_trip(g.conv(x, 24, 24, (3, 3), 24, pads=[1] * 4))
    g.finish(g.GlobalAveragePool(g.round_trip(g.Add(x, y))))
    plan = {"target": "cortex-m4", "io": "arena", "ram_limit": 6000}
    assert "byte_total" in g.instructions(**plan)
    assert_edits_are_safe(g, tmp_path, lambda byte: (0, byte + 2, byte ^ 64), run_on, **plan)
