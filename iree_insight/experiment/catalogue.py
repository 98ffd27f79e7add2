"""The one catalogue of the flags and rewrites that findings, sweeps and the tuner propose."""

import json
import re
from typing import NamedTuple

from iree_insight.model.candidate import Candidate
from iree_insight.program.schema import Program, Provenance
from iree_insight.toolchain.compilers import DISTRIBUTION
from iree_insight.toolchain.flags import HOST_CPU_FLAG, flag_name
from iree_insight.toolchain.options import is_on

ENCODER_FILE = "--iree-parameter-encoder-output-file"
NO_DEBUG_SYMBOLS = "--iree-llvmcpu-debug-symbols=false"
# The oldest tested release that has each flag, for those that 3.10 lacks.
_SINCE = {
    "iree-global-opt-use-im2col-for-convs": (3, 12),
    "iree-parameter-encoder-mode": (3, 12),
    "iree-parameter-encoder-output-file": (3, 12),
    "iree-opt-experimental-early-data-tiling": (3, 14),
}


class Suggestion(NamedTuple):
    """A candidate that may help. `idea` says what it does, as a clause with no full stop."""

    idea: str
    candidate: Candidate


def _adding(idea: str, *flags: str) -> Suggestion:
    return Suggestion(idea, Candidate(flags))


def _rewriting(idea: str, name: str) -> Suggestion:
    return Suggestion(idea, Candidate(rewrites=(name,)))


CHANNELS_LAST = _rewriting("convolutions with their channels last", "channels-last")
NARROW_INTEGERS = _rewriting("integer matmuls in the narrowest exact type", "narrow-integers")
HOIST_LAYOUTS = _rewriting("weights laid out ahead of time", "hoist-layouts")
WIDE_ARITHMETIC = _rewriting("sums and elementwise arithmetic in f32", "wide-arithmetic")
DECOMPOSE_ATTENTION = _rewriting("attention as two matmuls and a softmax", "decompose-attention")
SPLIT_REDUCTIONS = _rewriting("long reductions split over the cores", "split-reductions")
# The first three bring a model's layers into the forms that the linked kernels take.
LINKED_KERNELS = Suggestion(
    "linked kernels, written for each layer's algorithm and shape",
    Candidate(rewrites=("decompose-attention", "split-reductions", "linked-kernels")),
)

KEEP_F64 = _adding("keep f64", "--iree-input-demote-f64-to-f32=false")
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
DATA_TILING = _adding("lay matmuls' operands out in tiles", "--iree-opt-data-tiling")
NARROW_AND_TILED = Suggestion(
    "integer matmuls in the narrowest exact type, with their operands in tiles",
    NARROW_INTEGERS.candidate + DATA_TILING.candidate,
)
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
HORIZONTAL_FUSION = _adding(
    "fuse matmuls that share an operand",
    "--iree-dispatch-creation-enable-fuse-horizontal-contractions",
)
HOST_CPU = _adding("compile for this machine's CPU", HOST_CPU_FLAG)
STRIP_DEBUG_DATA = _adding(
    "strip the kernels' debug symbols and the host program's source map",
    NO_DEBUG_SYMBOLS,
    "--iree-vm-bytecode-module-strip-source-map",
)


def linked_kernels_for(program: Program) -> list[Suggestion]:
    """They are compiled for a CPU, and only IREE's LLVM backend links them."""
    return [LINKED_KERNELS] if program.is_for_llvm_cpu else []


def growth_limit(size: int) -> Suggestion:
    return _adding(
        "limit how much const-eval may grow a constant, so that each call does that work",
        f"--iree-opt-const-expr-max-size-increase-threshold={size}",
    )


def how_to_rewrite(suggestion: Suggestion) -> str:
    names = suggestion.candidate.rewrites
    options = " ".join(f"--rewrite {name}" for name in names)
    return f"compile with rewrites={json.dumps(names)}, or {options}"


def still_to_try(candidate: Candidate, made: Provenance) -> Candidate | None:
    """The part of a candidate that this compile does not have on already, if it can take any.

    Flags and rewrites act before `flow`, so none applies to input that is past that phase.
    """
    version = made.versions.get(DISTRIBUTION, "")
    if made.phase != "start" or not all(is_in_release(flag, version) for flag in candidate.flags):
        return None
    flags = tuple(flag for flag in candidate.flags if not is_on(flag, made.flags))
    rewrites = tuple(name for name in candidate.rewrites if name not in made.rewrites)
    if candidate.rewrites and candidate.rewrites[-1] in made.rewrites:
        rewrites = ()  # The earlier ones only prepare for the last.
    return Candidate(flags, rewrites=rewrites) if flags or rewrites else None


def is_in_release(flag: str, version: str) -> bool:
    """Told without running the compiler, which a saved file may not. A source build has all."""
    numbers = re.match(r"(\d+)\.(\d+)", version)
    return not numbers or tuple(map(int, numbers.groups())) >= _SINCE.get(flag_name(flag), ())


def names_the_encoder(flag: str) -> bool:
    return flag_name(flag) == flag_name(ENCODER_FILE)
