"""A folder of src/ includes only the folders above it."""

import re

import pytest

from suite import ROOT

ORDER = [
    "nnkiln",  # the public headers
    "base",
    "kernels",
    "program",
    "device",
    "vm",
    "graph",
    "lower",
    "import",
    "passes",
    "quantize",
    "backends",
    "harness",
    "api",
    "cli",
]
FOLDERS = {path.name: path for path in sorted((ROOT / "src").iterdir()) if path.is_dir()}
FOLDERS["nnkiln"] = ROOT / "include" / "nnkiln"


@pytest.mark.parametrize("name", FOLDERS)
def test_includes_point_upwards(name):
    allowed = ORDER[: ORDER.index(name) + 1]
    wrong = [
        f"{path.relative_to(ROOT)} includes {header}"
        for path in FOLDERS[name].rglob("*.[ch]")
        for header in re.findall(r'^\s*#\s*include\s*"(.+/.+)"', path.read_text(), re.MULTILINE)
        if header.split("/")[0] not in allowed or ".." in header
    ]
    assert wrong == []
