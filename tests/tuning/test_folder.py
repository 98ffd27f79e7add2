"""A tuned folder, built and run with IREE's own tools, and a saved tuning."""

import dataclasses
import re

import msgspec
import numpy as np
import pytest

import iree_insight as ii
from iree_insight.model.candidate import Candidate
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.host_cpu import named_cpu_flags
from iree_insight.model.tiling import configuration_of, tiling_of, with_tiling
from iree_insight.toolchain import versions
from iree_insight.tuning import folder
from iree_insight.tuning.repair import configured
from iree_insight.tuning.tiles import contraction_of, register_tiles, tiled
from tests import inputs
from tests.compatibility.schema import member
from tests.experiment.test_model_script import script_of
from tests.tuning import programs
from tests.tuning.helpers import invocation_of, normal, reference, run_written
from tests.verify.models import chain


def test_a_written_configuration_is_the_one_that_iree_uses(tmp_path):
    model, x = programs.matmul(), normal(96, 128)
    (executable,) = configured(invocation_of(model).model)
    default = tiling_of(executable.text)
    product = contraction_of(executable, default)
    tiling = tiled(product, default, register_tiles(product)[0])
    assert tiling != default
    place = tmp_path / "it's a folder"
    place.mkdir()
    candidate = Candidate(tilings=((executable.name, tiling.text),))
    folder.write_files(invocation_of(model, candidate).model, (), place)
    place = place.rename(tmp_path / "moved")
    stop = "--compile-to=executable-configurations"
    used = inputs.run("iree-compile", "model.mlirbc", "@flags.txt", stop, cwd=place).stdout
    assert str(tiling) in used
    np.testing.assert_allclose(run_written(place, x), reference(model, x), rtol=1e-4, atol=1e-3)


def test_kernels_with_any_names_get_their_own_tiles(tmp_path):
    kind = "tensor<64x64xf32>"
    source = "".join(
        f"""func.func @"{name}"(%a: {kind}, %b: {kind}) -> {kind} {{
          %y = linalg.matmul ins(%a, %{other} : {kind}, {kind}) outs(%b : {kind}) -> {kind}
          return %y : {kind}
        }}"""
        for name, other in (("é", "a"), ("è", "b"))
    )
    tilings = {}
    for n, one in enumerate(configured(invocation_of(source).model)):
        product = contraction_of(one, default := tiling_of(one.text))
        assert configuration_of(one.text, one.symbols[0]).tile_sizes == str(default)
        tilings[one.name] = tiled(product, default, register_tiles(product)[n])
    candidate = Candidate(tilings=tuple((name, one.text) for name, one in tilings.items()))
    folder.write_files(invocation_of(source, candidate).model, (), tmp_path)
    stop = "--compile-to=executable-configurations"
    used = inputs.run("iree-compile", "model.mlirbc", "@flags.txt", stop, cwd=tmp_path).stdout
    assert [str(one) in used for one in tilings.values()] == [True, True]


def test_a_tuned_folder_is_right_or_refuses_other_weights(tuning, tmp_path):
    place, x = tuning.write(tmp_path / "tuned"), normal(96, 128)
    expected = reference(programs.linear(0), x)
    np.testing.assert_allclose(run_written(place, x), expected, rtol=1e-4, atol=1e-3)
    folder.write_files(invocation_of(programs.linear(1)).model, (), tmp_path)
    other = inputs.run(
        "iree-compile", "../model.mlirbc", *folder.COMMAND[1:], cwd=place, check=False
    )
    assert other.returncode
    assert "other weights" in other.stderr


def test_a_tuned_folder_runs_as_it_is_and_no_bundle_replaces_it(tuning, tmp_path):
    place, x = tuning.write(tmp_path / "tuned"), normal(96, 128)
    expected = reference(programs.linear(0), x)
    np.testing.assert_allclose(script_of(place).Model()(x=x), expected, rtol=1e-4, atol=1e-3)
    assert "A whole call took 2" in (place / "README.txt").read_text()
    assert (place / "input0.bin").read_bytes() != x.tobytes()
    tuning.write(place, inputs=[x])
    inputs.run("iree-run-module", "--flagfile=run.flags", "--output=@y.npy", cwd=place)
    np.testing.assert_allclose(np.load(place / "y.npy"), expected, rtol=1e-4, atol=1e-3)
    with pytest.raises(ii.InsightError, match="holds a tuned model"):
        tuning.baseline.bundle(place)


def test_a_tuned_folder_names_its_cpu(tuning, tmp_path):
    place = tuning.write(tmp_path / "tuned")
    assert "host" not in (place / "flags.txt").read_text()

    def target(*flags):
        printed = inputs.run("iree-compile", "model.mlirbc", *flags, "--compile-to=flow", cwd=place)
        found = dict(re.findall(r'(cpu|cpu_features|target_triple) = "(.*?)"', printed.stdout))
        return found | {"cpu_features": set(found["cpu_features"].split(","))}

    assert target("@flags.txt") == target(*inputs.HOST_FLAGS)


def test_a_tuning_is_saved_whole_and_without_its_bias(tuning, tmp_path):
    loaded = ii.load(path := tuning.save(tmp_path / "t.insight"))
    assert loaded.steps.equals(tuning.steps)
    assert loaded.candidates.equals(tuning.candidates)
    assert loaded.speedup == tuning.speedup
    assert loaded.best._invocation.program == tuning.best._invocation.program
    assert loaded.to_html(tmp_path / "t.html").stat().st_size
    [stored] = member(path, "body")["best"]["program"]["provenance"]["configurations"].values()
    assert all(line.startswith("lowering_config = ") for line in stored.splitlines())


def test_a_saved_tuning_runs_no_flag_in_place_of_its_cpu(tuning, tmp_path):
    (mine := tmp_path / "mine").write_text("mine")
    flags = "--iree-flow-dump-dispatch-graph", f"--iree-flow-dump-dispatch-graph-output-file={mine}"
    report = msgspec.structs.replace(tuning._tuned.report, cpu_flags=flags)
    path = type(tuning)(dataclasses.replace(tuning._tuned, report=report)).save(
        tmp_path / "t.insight"
    )
    with pytest.raises(ii.InsightError, match="dump-dispatch-graph"):
        ii.load(path).write(tmp_path / "tuned")
    assert mine.read_text() == "mine"


def test_only_the_tiles_of_a_stored_kernel_are_used():
    """A file may hold a kernel's whole text, with any code in it."""
    [executable] = configured(invocation_of(programs.linear(0)).model)
    default = tiling_of(executable.text)
    product = contraction_of(executable, default)
    tiling = tiled(product, default, register_tiles(product)[0])
    stored = with_tiling(executable.text, tiling).replace("arith.addf", "arith.subf")
    loaded = invocation_of(programs.linear(0), Candidate(tilings=((executable.name, stored),)))
    [used] = configured(loaded.model)
    assert tiling_of(used.text).levels == tiling.levels
    assert "subf" not in used.text


def test_a_loaded_tuning_is_not_written_under_another_iree(tuning, tmp_path, monkeypatch):
    loaded = ii.load(tuning.save(tmp_path / "t.insight"))
    monkeypatch.setattr(versions, "installed", lambda name: "9.9.9")
    with pytest.raises(ii.InsightError, match=r"the installed one is 9\.9\.9"):
        loaded.write(tmp_path / "tuned")
    assert not (tmp_path / "tuned").exists()


def test_tuned_kernels_link_with_those_that_were_left_alone(tmp_path):
    model = ii.analyze(chain())._invocation.model
    tilings = [(one.name, own.text) for one in configured(model) if (own := tiling_of(one.text))]
    tuned = CompiledModel.compile(Candidate(tilings=tuple(tilings[::2])).applied_to(model.recipe))
    folder.build_bare(named_cpu_flags(model.request()), tuned, tmp_path / "model.vmfb")
    np.save(tmp_path / "x.npy", x := normal(32, 32))
    words = "--device=local-sync", "--function=model", "--input=@x.npy", "--output=@y.npy"
    inputs.run("iree-run-module", "--module=model.vmfb", *words, cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), reference(chain(), x), atol=1e-5)
