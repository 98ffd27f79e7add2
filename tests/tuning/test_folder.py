"""A tuned folder, built and run with IREE's own tools."""

import numpy as np
import onnxruntime

import iree_insight as ii
from iree_insight.model.candidate import Candidate
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.host_cpu import named_cpu_flags
from iree_insight.model.invocation import Invocation
from iree_insight.model.tiling import tiling_of
from iree_insight.tuning.folder import build_bare
from iree_insight.tuning.repair import configured
from tests.inputs import run
from tests.verify.models import chain, normal


def test_tuned_kernels_link_with_those_that_were_left_alone(tmp_path):
    model = ii.analyze(chain())._invocation.model
    tilings = [(one.name, own.text) for one in configured(model) if (own := tiling_of(one.text))]
    recipe = Candidate(tilings=tuple(tilings[::2])).applied_to(model.recipe)
    tuned = Invocation.of(CompiledModel.compile(recipe))
    module = build_bare(tuned, named_cpu_flags(model.request()), tmp_path)
    np.save(tmp_path / "x.npy", x := normal(32, 32))
    words = "--device=local-sync", "--function=model", "--input=@x.npy", "--output=@y.npy"
    run("iree-run-module", f"--module={module}", *words, cwd=tmp_path)
    [expected] = onnxruntime.InferenceSession(chain().SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=1e-5)
