"""A compiled model's layers and kernels as the subjects of a database's records."""

from collections.abc import Sequence
from typing import NamedTuple

import xxhash

from iree_insight.experiment.machines.machine import Machine
from iree_insight.experiment.workload import Workload
from iree_insight.interpret.execution import Execution
from iree_insight.linked.trial import Sizes
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Kernel, Program
from iree_insight.toolchain.compilers import DISTRIBUTION
from iree_insight.tuning.database import Setting, Subject


class Use(NamedTuple):
    """How a call uses a kernel: at these `sizes`, with its executions times the call's weight."""

    sizes: Sizes
    weight: float


class Layer(NamedTuple):
    """The `kernels` of one layer, which differ where their inputs' layouts do.

    `uses` are those of the first, by the position of each call that runs it.
    """

    kernels: list[Kernel]
    uses: dict[int, Use]

    @property
    def key(self) -> str:
        return self.subject.structure

    @property
    def symbol(self) -> str:
        return self.kernels[0].symbol

    @property
    def implementation(self) -> str:
        return self.kernels[0].implementation or ""

    @property
    def subject(self) -> Subject:
        return subject_of(self.kernels[0], self.uses)


def subject_of(kernel: Kernel, uses: dict[int, Use]) -> Subject:
    sizes = tuple(sorted({use.sizes for use in uses.values() if use.sizes}))
    if kernel.layer_key:
        return Subject("layer", kernel.layer_key, sizes)
    return Subject("tiles", kernel.skeleton, sizes)


def executions_of(invocation: Invocation, calls: Sequence[Workload]) -> list[Execution]:
    """Of each call, in this compile."""
    unbound = Invocation.of(invocation.model)
    return [unbound.with_binding(call.invocation.binding).execution for call in calls]


def uses_of(invocation: Invocation, calls: Sequence[Workload]) -> dict[Kernel, dict[int, Use]]:
    """Of each kernel that a call runs at known sizes."""
    program, found = invocation.program, dict[int, dict[int, Use]]()
    for position, execution in enumerate(executions_of(invocation, calls)):
        for index, command in enumerate(program.commands):
            count = execution.commands[index].executions.value
            if (
                command.kernel is None
                or not count
                or execution.run_phase(command.function) != "call"
            ):
                continue
            sizes = [one for one in execution.sample(index).workload if type(one) is int]
            if len(sizes) == len(execution.sample(index).workload):
                uses = found.setdefault(command.kernel, {})
                old = uses.get(position, Use(tuple(sizes), 0))
                uses[position] = Use(old.sizes, old.weight + count * calls[position].weight)
    return {program.kernels[number]: uses for number, uses in found.items()}


def layers_of(invocation: Invocation, calls: Sequence[Workload]) -> list[Layer]:
    """Those that have one of our kernels. The kernel that runs most often stands for a layer."""
    uses, layers = uses_of(invocation, calls), dict[str, Layer]()
    for kernel in sorted(uses, key=lambda one: -sum(use.weight for use in uses[one].values())):
        if kernel.layer_key:
            layers.setdefault(kernel.layer_key, Layer([], uses[kernel])).kernels.append(kernel)
    return [*layers.values()]


def model_subject(baseline: Program, calls: Sequence[Workload]) -> Subject:
    """Other weights leave it as it is."""
    parts = [
        *sorted({kernel.skeleton for kernel in baseline.kernels}),
        *baseline.provenance.rewrites,
    ]
    sizes = tuple(tuple(call.invocation.binding.dims.values()) for call in calls)
    return Subject("recipe", xxhash.xxh3_64_hexdigest(" ".join(parts).encode()), sizes)


def setting_of(program: Program, machine: Machine, cores: int | None) -> Setting:
    """A virtual machine may name only the CPU's family, so its features tell models apart."""
    features = xxhash.xxh32_hexdigest(" ".join(sorted(machine.features)).encode())
    targets = "+".join(dict.fromkeys(one.arch or one.backend for one in program.targets))
    version = program.provenance.versions.get(DISTRIBUTION, "")
    return Setting(f"{machine.hardware.name} ({targets}, {features})", cores or 0, version)
