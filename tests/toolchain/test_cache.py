"""The cache saves compiles, and never gives a stale or damaged answer."""

import errno
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import iree_insight as ii
from iree_insight.model import compile as compile_step
from iree_insight.toolchain import cache, process, versions
from tests.inputs import CASES

SOURCE = CASES / "stream/loop.mlir"
pytestmark = pytest.mark.usefixtures("empty_cache")


def compiles(*arguments, **options):
    """Whether `analyze` ran the compiler, and its result."""
    steps = []
    with process.supervised(progress=steps.append):
        analysis = ii.analyze(*arguments, **options)
    return bool(steps), analysis


def test_the_key_is_content_flags_and_version(tmp_path, monkeypatch):
    copy = Path(shutil.copy(SOURCE, tmp_path / "copy.mlir"))
    assert compiles(SOURCE)[0]
    ran, analysis = compiles(copy)
    assert not ran
    assert analysis.commands["source"].str.startswith("copy.mlir:").all()

    # An edit that keeps the size and the modification time.
    before = copy.stat()
    copy.write_text(SOURCE.read_text().replace("constant 20", "constant 30"))
    os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ii.analyze(copy).summary["dispatches"] == 30

    assert compiles(SOURCE, flags=["--iree-opt-const-eval=false"])[0]
    monkeypatch.setattr(versions, "installed", lambda name: "99.0")
    assert compiles(SOURCE)[0]


def test_a_changed_onnx_data_file(tmp_path):
    weight = numpy_helper.from_array(np.arange(4096, dtype=np.float32), "w")
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [4096]) for n in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "g", [x], [y], [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    assert ii.analyze(tmp_path / "m.onnx").summary["constant_bytes"] == 16384
    ran, earlier = compiles(tmp_path / "m.onnx")
    assert not ran
    np.arange(1, 4097, dtype=np.float32).tofile(tmp_path / "m.data")
    for later in (earlier.codegen, earlier.history):
        with pytest.raises(ii.InsightError, match=r"m\.data, which has changed"):
            later()
    assert compiles(tmp_path / "m.onnx")[0]
    (tmp_path / "m.data").unlink()
    with pytest.raises(ii.InsightError, match=r"m\.data"):
        ii.analyze(tmp_path / "m.onnx")


def test_a_changed_file_that_a_flag_names(tmp_path):
    script = tmp_path / "spec.mlir"
    spec = """module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%m: !transform.any_op {transform.readonly}) {
        transform.yield
      }
    }"""
    flags = [f"--iree-preprocessing-transform-spec-filename={script}"]
    script.write_text(spec)
    assert ii.analyze(SOURCE, flags=flags).summary["dispatches"] == 20
    script.write_text(spec.replace("transform.yield", "transform.nonsense"))
    with pytest.raises(ii.InsightError, match="nonsense"):
        ii.analyze(SOURCE, flags=flags)


def test_a_damaged_entry_is_rebuilt():
    ii.analyze(SOURCE)
    for entry, size in cache.entries():
        entry.write_bytes(entry.read_bytes()[: size // 2])
    ran, analysis = compiles(SOURCE)
    assert ran
    assert analysis.summary["dispatches"] == 20
    assert not compiles(SOURCE)[0]


def test_a_read_only_cache_still_serves_and_still_compiles(empty_cache, monkeypatch):
    cache.cached("old", lambda: (b"kept", ()))

    # File modes do not bind root, so the refusal is made where the kernel would make it.
    opens = Path.open

    def refusing(real):
        def call(path, *arguments, **options):
            writes = real is not opens or "r" not in options.get("mode", "".join(arguments[:1]))
            if writes and Path(path).is_relative_to(empty_cache):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))
            return real(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for owner, name in ((Path, "open"), (os, "open"), (os, "utime"), (os, "unlink")):
            patch.setattr(owner, name, refusing(getattr(owner, name)))
        found = [cache.cached(name, lambda: (b"made", ())) for name in ("old", "new")]
    assert found == [b"kept", b"made"]
    assert [path.name for path in empty_cache.glob("*.entry")] == ["old.entry"]


def test_a_cache_that_cannot_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IREE_INSIGHT_CACHE", str(tmp_path / "file/cache"))
    assert ii.analyze(SOURCE).summary["dispatches"] == 20


def test_eight_processes_compile_once(empty_cache):
    script = (
        "import sys\n"
        "from iree_insight.model.compile import compile_program\n"
        "from iree_insight.toolchain import flags, process, request\n"
        "steps = []\n"
        "with process.supervised(progress=steps.append):\n"
        "    asked = request.make_request(sys.argv[1], None, flags.complete([]))\n"
        "    program = compile_program(asked)\n"
        "print(len(program.kernels), 'reading the source' in steps)"
    )
    command = [sys.executable, "-c", script, SOURCE]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert sorted(child.communicate()[0] for child in children) == ["1 False\n"] * 7 + ["1 True\n"]
    assert len(cache.entries()) == 2  # The program, and its checkpoint.


def test_the_least_recently_used_entries_go_first(monkeypatch):
    monkeypatch.setenv("IREE_INSIGHT_CACHE_LIMIT", "2500")
    for age, name in enumerate("ab"):
        cache.cached(name, lambda: (bytes(1000), ()))
        os.utime(cache.folder() / f"{name}.entry", (age, age))
    for name in "ac":
        cache.cached(name, lambda: (bytes(1000), ()))
    assert sorted(path.stem for path, _ in cache.entries()) == ["a", "c"]


@pytest.mark.parametrize("full", [False, True])
def test_a_miss_looks_at_no_more_files_in_a_cache_ten_times_as_large(tmp_path, monkeypatch, full):
    def files_seen_per_miss(count):
        folder = tmp_path / str(count)
        folder.mkdir()
        for number in range(count):
            (folder / f"old{number}.entry").write_bytes(bytes(1000))
        limit = count * (1000 if full else 10_000)
        monkeypatch.setenv("IREE_INSIGHT_CACHE", str(folder))
        monkeypatch.setenv("IREE_INSIGHT_CACHE_LIMIT", str(limit))
        cache.cached("first", lambda: (b"", ()))
        seen, stat, misses = [], Path.stat, count // 4
        with monkeypatch.context() as patch:
            patch.setattr(Path, "stat", lambda path, **how: seen.append(path) or stat(path, **how))
            for number in range(misses):
                cache.cached(f"new{number}", lambda: (bytes(1000), ()))
        assert 0.8 * count * 1000 < sum(size for _, size in cache.entries()) <= limit
        return len(seen) / misses

    assert files_seen_per_miss(600) < 2 * files_seen_per_miss(60)


def test_a_cached_file_is_checked_for_damage(tmp_path):
    made = []

    def fetch(name):
        target = tmp_path / name
        cache.cached_file("key", target, lambda: made.append(target.write_text("module")) or ())
        return target.read_text()

    assert (fetch("a"), fetch("b"), len(made)) == ("module", "module", 1)
    (cache.folder() / "key-file.entry").write_text("modulo")
    assert (fetch("c"), len(made)) == ("module", 2)


def test_a_source_that_is_saved_and_restored_during_its_compile(tmp_path, monkeypatch):
    copy = Path(shutil.copy(SOURCE, tmp_path / "copy.mlir"))
    texts = [SOURCE.read_text().replace("constant 20", "constant 30")]
    real = compile_step.run_job

    def run_job(job, request):
        if not texts:
            return real(job, request)
        copy.write_text(texts.pop())
        try:
            return real(job, request)
        finally:
            shutil.copy2(SOURCE, copy)

    monkeypatch.setattr(compile_step, "run_job", run_job)
    assert ii.analyze(copy).summary["dispatches"] == 20
    ran, analysis = compiles(copy)
    assert (ran, analysis.summary["dispatches"]) == (False, 20)


def test_work_is_not_kept_if_a_file_that_it_read_was_written(tmp_path):
    header = tmp_path / "header.h"
    header.write_text("old")

    def make():
        read = header.read_bytes()
        time.sleep(0.02)  # Files' times come from a coarse clock.
        if read == b"old":
            header.write_text("new")
        return read, [str(header)]

    with pytest.raises(cache.InputChanged, match=r"header\.h changed"):
        cache.cached("key", make)
    assert cache.cached("key", make) == b"new"


def test_a_file_that_a_flag_asks_for_is_written_every_time(tmp_path):
    archive = tmp_path / "out.irpa"
    for _ in range(2):
        ii.analyze(
            CASES / "stream/folded_weight.mlir", flags=[f"--iree-parameter-export={archive}"]
        )
        archive.unlink()
