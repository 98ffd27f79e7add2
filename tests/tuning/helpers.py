"""What the tuner's tests share."""

import itertools
import uuid

import numpy as np
import onnxruntime

import iree_insight as ii
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.noise import Times
from iree_insight.experiment.runner import Runner
from iree_insight.model.candidate import Candidate
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain import cache
from iree_insight.tuning import proposals
from iree_insight.tuning.kernel_search import KernelSearch
from tests import inputs


def run_written(place, x, dtype="f32"):
    """The result of the module that IREE's own tools build from a written folder."""
    inputs.run("iree-compile", "model.mlirbc", "@flags.txt", "-o", "model.vmfb", cwd=place)
    x.tofile(place / "x.bin")
    given = f"--input={'x'.join(map(str, x.shape))}x{dtype}=@x.bin"
    words = "--module=model.vmfb", "--function=main", "--device=local-sync", "--output=@y.npy"
    inputs.run("iree-run-module", *words, given, cwd=place)
    return np.load(place / "y.npy")


def reference(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def invocation_of(model, candidate=Candidate()):  # noqa: B008
    recipe = ii.analyze(model)._invocation.model.recipe
    return Invocation.of(CompiledModel.compile(candidate.applied_to(recipe)))


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype("f")


class Script:
    """Real compiles and outputs, with times that are given, so that no test needs a clock.

    A tuned kernel takes half as long, alone and in a profile. Its fresh runs take `fresh_s`.
    """

    def __init__(self, patch, folder):
        self.fresh_s, self.flags_s, self.cores = 2e-3, 2e-3, set()
        patch.setattr("iree_insight.tuning.database.default_path", lambda: folder / "records")
        patch.setattr(Experiment, "profile", lambda *arguments: self._profile(*arguments))
        patch.setattr(Experiment, "time", lambda *arguments: self._time(*arguments))
        patch.setattr(Runner, "time", lambda _, runs, *a, **k: self._time_kernels(runs))
        patch.setattr(KernelSearch, "run", self._try_three)
        patch.setattr(proposals, "linked", lambda program: ())
        patch.setattr(proposals, "layouts", lambda program: [])
        patch.setattr(proposals, "add_ons", lambda program: [])
        patch.setattr("iree_insight.tuning.kernel_scorers.cache.key", self._apart(cache.key))

    @staticmethod
    def _apart(key):
        """Given times must not reach the cache that other tests share."""
        own = uuid.uuid4().hex
        return lambda first, *rest, **files: key(
            own if first == "kernel times" else first, *rest, **files
        )

    def _profile(self, experiment, records, seconds):
        for one in (one for one in records if not one.error):
            candidate = one.candidate
            each = self.flags_s if candidate.flags or candidate.rewrites else 1e-3
            times = Times((each * (0.5 if candidate.tilings else 1),) * 5)
            one.profile = dict.fromkeys((k.symbol for k in one.analysed.program.kernels), times)

    def _time(self, experiment, records, seconds):
        for one in records:
            self.cores.add(experiment.module(one).devices.cores)
            one.times = Times((3e-3 if one is experiment.baseline else self.fresh_s,) * 5)

    def _time_kernels(self, runs):
        self.cores |= {one.module.devices.cores for one in runs}
        return [Times((0.5**position,) * 5) for position in range(len(runs))]

    @staticmethod
    def _try_three(search, budget, until_s):
        for count in (1, 2):
            search._try([*itertools.islice(search._next(), count)], 60)
        search._unfinished.clear()
