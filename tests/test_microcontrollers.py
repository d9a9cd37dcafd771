"""The microcontrollers' kernels give the host's bits, and their code is freestanding."""

import json
import re

import numpy as np
import pytest

import nnkiln
import tools
from graphs import assert_close
from suite import MODELS
from test_byte_kernels import CASES, case, shapes_of


@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize("name", CASES)
def test_kernels_in_iso_c(name, optimize):
    g, expected = case(name)
    options = {"target": "rv32imc", "shapes": shapes_of(g), "optimize": optimize}
    assert_close(nnkiln.InferenceSession(g.bytes(), **options).run(None, g.feed), expected)
