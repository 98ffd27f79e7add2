"""The whole-model candidates worth trying. They follow from the kinds of op that a model has."""

from collections.abc import Iterable, Mapping

from iree_insight.experiment import catalogue
from iree_insight.experiment.catalogue import Suggestion
from iree_insight.model.candidate import Candidate
from iree_insight.program.schema import Program
from iree_insight.program.types import element_bits
from iree_insight.toolchain.flags import flag_name
from iree_insight.units import plural

Steps = tuple[Suggestion, ...]
"""Suggestions that are taken together, in the order in which they are reported."""


def candidate_of(steps: Steps) -> Candidate:
    return sum((step.candidate for step in steps), Candidate())


def linked(program: Program) -> Steps:
    """Our own kernels, for a CPU."""
    is_for_a_cpu = all(target.backend == "llvm-cpu" for target in program.targets)
    return next(iter(_allowed([(catalogue.LINKED_KERNELS,)] * is_for_a_cpu, program)), ())


def implementations(choices: Mapping[str, str]) -> Steps:
    """`choices` name a kernel for some layers, by their keys."""
    idea = f"tuned kernels for {plural(len(choices), 'layer')}"
    step = Suggestion(idea, Candidate(implementations=tuple(sorted(choices.items()))))
    return (step,) if choices else ()


def everything(program: Program) -> list[Suggestion]:
    proposed = [linked(program), *layouts(program), *savings(program), *add_ons(program)]
    return [step for steps in proposed for step in steps]


def layouts(program: Program) -> list[Steps]:
    """Ways to lay the tensors out for IREE's own kernels, the most promising first."""
    ops = [op for kernel in program.kernels for op in kernel.tensor_ops]
    products = [op for op in ops if op.kind in ("matmul", "conv")]
    if not products:
        return []
    wide = any(op.dtype[0] in "iu" and (element_bits(op.dtype) or 0) > 16 for op in products)
    convolves = any(op.kind == "conv" for op in products)
    rewrites = (
        *([catalogue.CHANNELS_LAST] if convolves else []),
        *([catalogue.NARROW_INTEGERS] if wide else []),
        catalogue.HOIST_LAYOUTS,
    )
    found: list[Steps] = [rewrites]
    found += [(*rewrites, catalogue.DATA_TILING)] if convolves or wide else []
    found.append((catalogue.DATA_TILING,))
    found += [(catalogue.IM2COL,)] if convolves else []
    return _allowed(found, program)


def savings(program: Program) -> list[Steps]:
    """Ways to need less memory, for a model that does not fit as it is."""
    return _allowed([(catalogue.growth_limit(0),), (catalogue.NO_HOISTING,)], program)


def add_ons(program: Program) -> list[Steps]:
    """Flags that may help whatever the layout."""
    flags = catalogue.O3, catalogue.FUSION, catalogue.TRANSPOSES, catalogue.O2
    return _allowed([(one,) for one in flags], program)


def _allowed(proposed: Iterable[Steps], program: Program) -> list[Steps]:
    """A flag that the user set stays as it is, and what is on already is not tried."""
    made = program.provenance
    taken = set(map(flag_name, made.flags))
    return [
        steps
        for steps in proposed
        if taken.isdisjoint(map(flag_name, candidate_of(steps).flags))
        and all(catalogue.still_to_try(step.candidate, made) for step in steps)
    ]
