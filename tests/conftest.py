"""What all tests share: a private cache, the public models, and the rule that CI skips nothing."""

import os
import signal
import subprocess
import sys
import uuid
from importlib import metadata
from pathlib import Path

import pytest

from tests import inputs

SYSROOT = Path("/usr/aarch64-linux-gnu")


def pytest_configure():
    # A shell starts a background job with Ctrl+C ignored, and some tests interrupt a compile.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The threads of numpy's BLAS spin after each call, on a core that another test could use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    # The workers of one run share a cache, so that each model is compiled once. To keep it from
    # run to run, name a folder in IREE_INSIGHT_CACHE.
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    with pytest.MonkeyPatch.context() as patch:
        if "IREE_INSIGHT_CACHE" not in os.environ:
            patch.setenv("IREE_INSIGHT_CACHE", str(folder / "cache"))
        yield


@pytest.fixture(autouse=True)
def _private_tuning_records(monkeypatch, tmp_path_factory):
    """The cache is shared, but no test's tuning may start from another's."""
    path = tmp_path_factory.getbasetemp() / "records" / uuid.uuid4().hex
    monkeypatch.setattr("iree_insight.tuning.database.default_path", lambda: path)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IREE_INSIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def minilm():
    return inputs.download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="session")
def quantized_minilm():
    return inputs.download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")


@pytest.fixture(scope="session")
def piper():
    return inputs.download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    )


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    """Gives the command that runs a tool of IREE's AArch64 wheel."""
    qemu, folder = inputs.program("qemu-aarch64-static"), tmp_path_factory.mktemp("aarch64")
    if not (SYSROOT / "lib/libstdc++.so.6").exists():
        pytest.skip("libstdc++6-arm64-cross is not installed")
    wheel = f"iree-base-runtime=={metadata.version('iree-base-runtime')}"
    options = ["--no-deps", "--no-compile", "--platform=manylinux_2_28_aarch64", "--target", folder]
    done = subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, wheel], capture_output=True
    )
    if done.returncode:
        pytest.skip(f"pip did not give {wheel} for AArch64")
    return lambda tool: [qemu, "-L", str(SYSROOT), str(folder / "iree/_runtime_libs" / tool)]


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
