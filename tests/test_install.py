"""The package as pip and CMake install it."""

import os
import re
import subprocess
import sys

import pytest

from graphs import Graph
from suite import ROOT
from tools import BUILD, cli, execute, need

SCRIPT = """import nnkiln, numpy, sys
for engine in "vm", "c":
    session = nnkiln.InferenceSession(sys.argv[1], engine=engine)
    (port,) = session.get_inputs()
    print(session.run(None, {port.name: numpy.zeros([1, *port.shape[1:]], "f")})[0].shape)
print(nnkiln.__file__)
"""
PROJECT = """cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(nnkiln REQUIRED)
nnkiln_add_model(adder "my adder.onnx" OPTIONS --target generic --threads 2)
add_executable(main main.c)
target_link_libraries(main PRIVATE adder)
add_executable(load load.c)
target_link_libraries(load PRIVATE nnkiln::nnkiln)
"""
MAIN = """#include <adder.h>
#include <stdio.h>
static _Alignas(ADDER_ARENA_ALIGN) char arena[ADDER_ARENA_BYTES];
int main(void) {
    float x = 1, y;
    adder_init(arena);
    return adder_run(arena, &x, &y) || printf("%g", y) < 0;
}
"""
LOAD = """#include <nnkiln/compiler.h>
#include <stdio.h>
int main(int count, char **words) {
    nnkiln_module *module;
    nnkiln_error error;
    if (count != 2 || nnkiln_compile_file(words[1], NULL, &module, &error)) return 1;
    return printf("%d", nnkiln_input_count(module)) < 0;
}
"""


@pytest.mark.toolchain
def test_the_source_distribution_gives_the_extension_and_the_command(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    build = "import sys, scikit_build_core.build as b; b.build_sdist(sys.argv[1])"
    execute(sys.executable, "-c", build, tmp_path / "dist", cwd=ROOT)
    execute(*pip, "--target", tmp_path, *(tmp_path / "dist").glob("*.tar.gz"))
    assert (tmp_path / "nnkiln/py.typed").exists() and (tmp_path / "nnkiln/_native.pyi").exists()
    model, environment = ROOT / "examples/digits/digits.onnx", os.environ | {"PYTHONPATH": tmp_path}
    lines = execute(sys.executable, "-c", SCRIPT, model, env=environment).decode().splitlines()
    assert lines == ["(1, 10)", "(1, 10)", str(tmp_path / "nnkiln/__init__.py")]
    assert b"output" in execute(tmp_path / "bin/nnkiln", "inspect", model)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it is installed, since nothing in it may hold its own path."""
    folder = tmp_path_factory.mktemp("installed")
    execute("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def save_adder(path, amount):
    g = Graph()
    g.output(g.Add(g.input(1), float(amount))).save(path)


@pytest.mark.toolchain
def test_a_cmake_project_follows_its_model(prefix, tmp_path):
    for name, text in [("CMakeLists.txt", PROJECT), ("main.c", MAIN), ("load.c", LOAD)]:
        (tmp_path / name).write_text(text)
    save_adder(tmp_path / "my adder.onnx", 2)
    build = tmp_path / "build"
    execute("cmake", "-S", tmp_path, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    execute("cmake", "--build", build)
    assert execute(build / "main") == b"3"
    assert execute(build / "load", tmp_path / "my adder.onnx") == b"1"
    assert b"no work to do" in execute("cmake", "--build", build)
    save_adder(tmp_path / "my adder.onnx", 7)
    execute("cmake", "--build", build)
    assert execute(build / "main") == b"8"


@pytest.mark.toolchain
def test_pkg_config(prefix, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": next(prefix.rglob("pkgconfig"))}
    flags = execute("pkg-config", "--cflags", "--libs", "nnkiln", env=environment).decode().split()
    (tmp_path / "load.c").write_text(LOAD)
    execute("cc", tmp_path / "load.c", *flags, "-o", tmp_path / "load")
    assert execute(tmp_path / "load", ROOT / "examples/digits/digits.onnx") == b"1"


@pytest.mark.toolchain
def test_the_manual_has_every_command_and_option(prefix):
    page = prefix / "share/man/man1/nnkiln.1"
    result = subprocess.run(
        [need("groff"), "-man", "-ww", "-Tascii", "-P-cbou", page],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not result.stderr
    for command in re.findall(r"^  ([a-z]+) ", cli("--help").stdout, re.MULTILINE):
        assert f"nnkiln {command} " in result.stdout
        assert set(re.findall(r"--[a-z-]+", cli(command, "--help").stdout)) <= set(
            re.findall(r"--[a-z-]+", result.stdout)
        )


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("r", "run runtime"),
        ("run --eng", "--engine"),
        ("run --engine ", "vm c opencl"),
        ("run --quant ", ""),
    ],
)
def test_completion(line, expected, prefix):
    script = 'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
    script += '_nnkiln "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"'
    source = prefix / "share/bash-completion/completions/nnkiln"
    words = execute("bash", "-c", script, "bash", source, prefix / "bin/nnkiln", *line.split(" "))
    assert words.decode().strip() == expected
