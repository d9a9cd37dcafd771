import os
import sys

import pytest
from hypothesis import settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")

os.environ["NNKILN_CHECK_PASSES"] = "1"
# The interpreter has its sanitizer by now. Compilers and emulators must not inherit it, and the
# programs that link their own should look for leaks.
os.environ.pop("LD_PRELOAD", None)
os.environ.pop("ASAN_OPTIONS", None)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["NNKILN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["POCL_CACHE_DIR"] = str(tmp_path_factory.mktemp("pocl"))
    os.environ["NNKILN_OPENCL_CACHE"] = "off"  # asking PoCL for a binary doubles its work


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI a skip is a failure, except for AVX-512, which QEMU cannot emulate."""
    report = yield
    if report.skipped and os.environ.get("CI") and "AVX-512" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
        print(report.longrepr, file=sys.stderr)
    return report
