import os
import sys

import pytest
from hypothesis import settings
from selenium import webdriver

import tools

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")

os.environ["NNKILN_CHECK_PASSES"] = "1"
# The interpreter has its sanitizer by now. Compilers and emulators must not inherit it, and the
# programs that link their own should look for leaks.
os.environ.pop("LD_PRELOAD", None)
os.environ.pop("ASAN_OPTIONS", None)
os.environ["LSAN_OPTIONS"] = f"suppressions={tools.ROOT}/tests/leaks.supp:print_suppressions=0"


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


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = tools.need("chromium")
    # Chromium's sandbox refuses to start as root, which CI may be.
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server":
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument("--window-size=760,680")
    with webdriver.Chrome(options, webdriver.ChromeService(tools.need("chromedriver"))) as driver:
        yield driver
