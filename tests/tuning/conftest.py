"""Tunings whose times are given."""

from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

import iree_insight as ii
from tests.tuning import programs
from tests.tuning.helpers import Script


@pytest.fixture
def script(monkeypatch, tmp_path):
    return Script(monkeypatch, tmp_path)


@pytest.fixture(scope="session")
def tuning(tmp_path_factory):
    onnx.save(programs.linear(0), source := tmp_path_factory.mktemp("tuning") / "linear.onnx")
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as executor:
        Script(patch, source.parent)
        return ii.tune(source, executor=executor)
