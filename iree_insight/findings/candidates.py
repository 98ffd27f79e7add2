"""The changes of flags that rules propose, and those of them that apply to a compile."""

import re
from collections.abc import Iterable
from dataclasses import replace

from iree_insight.findings.finding import Candidate
from iree_insight.model.invocation import Invocation
from iree_insight.model.recipe import Recipe
from iree_insight.model.trial import Change
from iree_insight.toolchain.compilers import DISTRIBUTION
from iree_insight.toolchain.flags import flag_name, grouped, is_about_the_target
from iree_insight.toolchain.options import is_on

ENCODER_FILE = "--iree-parameter-encoder-output-file"
# The oldest tested release that has each flag, for those that 3.10 lacks.
_SINCE = {
    "iree-global-opt-use-im2col-for-convs": (3, 12),
    "iree-parameter-encoder-mode": (3, 12),
    "iree-parameter-encoder-output-file": (3, 12),
    "iree-opt-experimental-early-data-tiling": (3, 14),
}


def _adding(idea: str, *flags: str) -> Candidate:
    return Candidate(idea, Change(flags))


FUSION = _adding("fuse more aggressively", "--iree-dispatch-creation-enable-aggressive-fusion")
RESHAPES = _adding(
    "move reshapes across reductions",
    "--iree-dispatch-creation-enable-aggressive-reshape-movement",
)
FUSED_PADDING = _adding(
    "fuse the padding into its consumer, which can slow that kernel down",
    "--iree-dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops",
)
TRANSPOSES = _adding(
    "propagate transposes into their consumers", "--iree-opt-aggressively-propagate-transposes"
)
OUTER_JOINS = _adding("concatenate along the outermost axis", "--iree-opt-outer-dim-concat")
O2 = _adding("optimise at level 2", "--iree-opt-level=O2")
O3 = _adding("optimise at level 3", "--iree-opt-level=O3")
LEAST_MEMORY = _adding(
    "schedule for the least memory", "--iree-stream-partitioning-favor=min-peak-memory"
)
DATA_TILING = _adding("lay matmuls' operands out in tiles", "--iree-opt-data-tiling")
IM2COL = _adding(
    "turn convolutions into data-tiled matmuls",
    "--iree-opt-data-tiling",
    "--iree-global-opt-use-im2col-for-convs",
)
EARLY_TILING = _adding(
    "tile the data before const-eval runs", "--iree-opt-experimental-early-data-tiling"
)
CONST_EVAL = _adding("turn const-eval on to store the results", "--iree-opt-const-eval=true")
ENCODER = _adding(
    "move that work to a parameter encoder, a module that you run once to write a new archive",
    f"{ENCODER_FILE}=encoder.mlirbc",
    "--iree-parameter-encoder-mode=overlay",
)
NO_HOISTING = _adding(
    "turn hoisting off, so that each call does that work", "--iree-opt-const-expr-hoisting=false"
)
SHARED_KERNELS = _adding(
    "pass constants as operands", "--iree-flow-inline-constants-max-byte-length=0"
)
HOST_CPU = _adding("compile for this machine's CPU", "--iree-llvmcpu-target-cpu=host")


def growth_limit(size: int) -> Candidate:
    return _adding(
        "limit how much const-eval may grow a constant, so that each call does that work",
        f"--iree-opt-const-expr-max-size-increase-threshold={size}",
    )


def applicable(invocation: Invocation, proposed: Iterable[Candidate]) -> list[Candidate]:
    """Those that are not on already, and then each of the user's own flags, left out.

    A flag acts before `flow`, so none applies to input that is past that phase.
    """
    made, found = invocation.program.provenance, dict[Change, Candidate]()
    if made.phase != "start":
        return []
    version = made.versions.get(DISTRIBUTION, "")
    for idea, change in proposed:
        if not all(is_in_release(flag, version) for flag in change.flags):
            continue
        if flags := tuple(flag for flag in change.flags if not is_on(flag, made.flags)):
            found.setdefault(Change(flags), Candidate(idea, Change(flags)))
    own = [
        Candidate(f"leave out your {' '.join(group)}", Change(without=group))
        for group in grouped(invocation.model.recipe.flags)
        if not is_about_the_target(group[0])
    ]
    return [*found.values(), *own]


def is_in_release(flag: str, version: str) -> bool:
    """Told without running the compiler, which a saved file may not. A source build has all."""
    numbers = re.match(r"(\d+)\.(\d+)", version)
    return not numbers or tuple(map(int, numbers.groups())) >= _SINCE.get(flag_name(flag), ())


def changed(recipe: Recipe, change: Change) -> Recipe:
    kept = (word for group in grouped(recipe.flags) if group != change.without for word in group)
    return replace(recipe, flags=tuple(kept)).with_flags(change.flags)


def names_the_encoder(flag: str) -> bool:
    return flag_name(flag) == flag_name(ENCODER_FILE)
