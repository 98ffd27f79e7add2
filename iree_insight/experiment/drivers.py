"""The runtime's devices for a compile, and whether a machine has them."""

from typing import NamedTuple

from iree_insight.device.description import DeviceDesc
from iree_insight.errors import InsightError
from iree_insight.experiment.machines.local import LocalMachine
from iree_insight.experiment.machines.machine import Machine
from iree_insight.interpret.process_memory import required
from iree_insight.model.invocation import Invocation
from iree_insight.model.recipe import Recipe
from iree_insight.program.schema import Program
from iree_insight.toolchain.architectures import architecture_of
from iree_insight.toolchain.flags import HOST_CPU_FLAG
from iree_insight.units import format_exact_bytes

_CPU = "cpu"
# Without it, each call on a CPU pays for page faults in freshly mapped memory. Vulkan refuses it.
_CACHING = "caching"
_GPU_DRIVERS = {
    "rocm": "hip",
    "cuda": "cuda",
    "vulkan-spirv": "vulkan",
    "metal-spirv": "metal",
    "webgpu-spirv": "webgpu",
}


class NotRunnable(InsightError):
    """A machine cannot run a compile. `reason` says why, as a clause that names no remedy."""

    def __init__(self, reason: str) -> None:
        advice = "Name a machine that can with on= or --on. estimate() works for any target."
        super().__init__(f"{reason[0].upper()}{reason[1:]}. {advice}")
        self.reason = reason


class Devices(NamedTuple):
    """A driver for each of a program's devices. With no `cores`, a CPU uses all that it has."""

    drivers: tuple[str, ...]
    cores: int | None = None
    oversubscribed: bool = False
    """Whether `cores` are more than the physical ones, to which the runtime keeps by itself."""

    @property
    def is_cpu(self) -> bool:
        return set(self.drivers) == {_CPU}

    @property
    def names(self) -> list[str]:
        """The drivers, as the runtime names them."""
        local = "local-sync" if self.cores == 1 else "local-task"
        return [local if driver == _CPU else driver for driver in self.drivers]

    @property
    def allocators(self) -> list[str]:
        return [_CACHING] if self.is_cpu else []

    @property
    def flags(self) -> list[str]:
        flags = [f"--device={name}" for name in self.names]
        if _CPU in self.drivers and (self.cores or 1) > 1:
            kind = "group_count" if self.oversubscribed else "max_group_count"
            flags.append(f"--task_topology_{kind}={self.cores}")
        return [*flags, *(f"--device_allocator={name}" for name in self.allocators)]


def devices_of(program: Program, device: DeviceDesc | None) -> Devices:
    """For any machine, with the cores of the description if it has some."""
    drivers: dict[str, str] = {}
    for target in program.targets:
        driver = _CPU if target.is_cpu else _GPU_DRIVERS.get(target.backend)
        if not target.is_cpu and "--iree-hal-target-device=amdgpu" in program.provenance.flags:
            driver = "amdgpu"
        if driver is None:
            raise NotRunnable(f"no runtime driver is known for the back end {target.backend}")
        drivers.setdefault(target.device, driver)
    cores = device.get("NUM_CORES") if device and device.type == "CPU" else None
    return Devices(tuple(drivers.values()) or (_CPU,), cores)


def require_runnable(invocation: Invocation, devices: Devices, machine: Machine) -> None:
    program, hardware = invocation.program, machine.hardware
    if len(devices.drivers) > 1:
        raise NotRunnable("only a program on one device is run")
    if not devices.is_cpu:
        if not machine.has_device(driver := devices.drivers[0]):
            raise NotRunnable(f"this compile needs a {driver} device, and {machine.title} has none")
        return
    built_for = {architecture_of(target.triple) for target in program.targets if target.triple}
    if built_for and hardware.architecture not in built_for:
        raise NotRunnable(
            f"this compile is for {min(built_for)}, and {machine.title} is {hardware.architecture}"
        )
    if HOST_CPU_FLAG in program.provenance.flags and (lacking := _lacking(machine)):
        raise NotRunnable(
            f"this compile is for the CPU here, and {machine.title} lacks its {min(lacking)}"
        )
    needed = required(invocation.execution).least
    if hardware.memory_bytes and needed > hardware.memory_bytes:
        raise NotRunnable(
            f"the process needs {format_exact_bytes(needed)} of memory, and {machine.title} has "
            f"{format_exact_bytes(hardware.memory_bytes)}"
        )


def for_machine(recipe: Recipe, machine: Machine) -> Recipe:
    """A recipe that is for the host, for another machine's CPU if that is not like the one here."""
    if machine.url is None or HOST_CPU_FLAG not in recipe.request().flags:
        return recipe
    here, architecture = LocalMachine(machine.folder), machine.hardware.architecture
    if architecture == here.hardware.architecture and machine.features in (here.features, set()):
        return recipe
    features = ",".join(f"+{name}" for name in sorted(machine.features))
    return recipe.with_flags(
        [
            f"--iree-llvmcpu-target-triple={architecture}-unknown-linux-gnu",
            "--iree-llvmcpu-target-cpu=generic",
            *([f"--iree-llvmcpu-target-cpu-features={features}"] if features else []),
        ]
    )


def _lacking(machine: Machine) -> frozenset[str]:
    """The features of the CPU here that another machine is known to lack."""
    if machine.url is None or not machine.features:
        return frozenset()
    return LocalMachine(machine.folder).features - machine.features
