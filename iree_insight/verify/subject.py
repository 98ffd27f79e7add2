"""One of IREE's compiles under test: the module that ships, and its twin with probes."""

import contextlib
import functools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from iree_insight.derived import derived
from iree_insight.errors import InsightError
from iree_insight.experiment.drivers import devices_of
from iree_insight.experiment.runner import Call, Module, Runner
from iree_insight.experiment.weights import STAND_INS, source_weight_files, weight_files
from iree_insight.experiment.workload import Workload
from iree_insight.model.compile import compiling
from iree_insight.model.module import build_module, module_request, tuned_executables
from iree_insight.program.arrays import Array, numpy_dtype
from iree_insight.program.references import Probed, ProbedModule, Result, Setup, argument_key
from iree_insight.toolchain import cache
from iree_insight.toolchain.flags import flag_name, merged
from iree_insight.toolchain.jobs import run_job
from iree_insight.verify.child import Child, open_child

_JOB = "iree_insight.worker.jobs.probed_module:write_probed_module"
_WITH_NO_FENCES = "--iree-execution-model=async-internal"


class Subject:
    """Nothing is compiled until it is asked for. The files go into a new folder in `folder`.

    `built` is the module that ships, if the caller has it already.
    """

    def __init__(
        self, runner: Runner, workload: Workload, folder: Path, built: Module | None = None
    ) -> None:
        self._built = built
        self.runner, self.workload, self.model = runner, workload, workload.invocation.model
        self.devices = runner.devices_for(workload.invocation, self.model.recipe.device)
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        workload.require_room(self.folder)
        self.weights = weight_files(self.model, workload.parameters, self.folder, varied=True)
        self._probed: dict[tuple[bool, int | None], tuple[Path, Probed]] = {}

    @property
    def has_stand_ins(self) -> bool:
        return any(self.folder.glob(f"{STAND_INS}*"))

    @property
    def weight_paths(self) -> dict[str, list[str]]:
        return {scope: [*map(str, files)] for scope, files in self.weights.items()}

    @property
    @derived
    def source_weight_paths(self) -> dict[str, list[str]]:
        """As the source declares them, where the module takes them narrow."""
        if not self.model.program.provenance.narrowed:
            return self.weight_paths
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        found = source_weight_files(self.model, self.workload.parameters, folder)
        return {scope: [*map(str, files)] for scope, files in found.items()}

    @property
    @derived
    def module(self) -> Module:
        if self._built:
            return self._built._replace(parameters=self.weights)
        build_module(self.model, path := self.folder / "module.vmfb")
        return Module(path, self.devices, self.weights)

    def build(self) -> object:
        return self.module

    def prober(self, replacing: bool) -> Callable[[], object]:
        return functools.partial(self.probed, replacing=replacing)

    def converted(self, inputs: Sequence[Array]) -> list[Array]:
        """Another compile's inputs, in this one's types."""
        pairs = zip(inputs, self.workload.types, strict=True)
        return [values.astype(numpy_dtype(kind.dtype)) for values, kind in pairs]

    def call(self, inputs: Sequence[Array]) -> Call:
        return self.workload.call(inputs, Path(tempfile.mkdtemp(dir=self.folder)))

    def run(self, inputs: Sequence[Array], calls: int) -> list[list[Result]]:
        """What the module that ships gives in each call, with the arguments that it writes."""
        slots = self.runner.slots(self.module, [self.call(inputs)] * calls)
        if isinstance(slots, InsightError):
            raise slots
        found: list[list[Result]] = [[] for _ in range(calls)]
        for (call, position, is_argument), values in slots.items():
            if is_argument:
                found[call].append((argument_key(position), "state", values))
            else:
                found[call].append((f"output {position}", "output", values))
        return found

    def probed(self, *, replacing: bool = False, wanted: int | None = None) -> tuple[Path, Probed]:
        """With `replacing`, probes can replace tensors. `wanted` is a dispatch to take apart."""
        if (replacing, wanted) not in self._probed:
            request = module_request(self.model)
            if any(flag_name(flag) == flag_name(_WITH_NO_FENCES) for flag in request.flags):
                flags = merged(request.flags, [_WITH_NO_FENCES])
                request = msgspec.structs.replace(request, flags=flags)
            path = self.folder / f"probed{len(self._probed)}.vmfb"

            files = [*self.model.program.provenance.data_files]

            @functools.cache
            def compiled() -> tuple[bytes, list[str]]:
                path.unlink(missing_ok=True)
                payload = request, tuned_executables(self.model), str(path), replacing, wanted
                with compiling(request):
                    return run_job(_JOB, payload), files

            keys = [request.key((part, replacing, wanted)) for part in ("probes", "probed module")]
            packed = cache.cached(keys[0], compiled, base=request.folder)
            cache.cached_file(keys[1], path, lambda: compiled()[1], base=request.folder)
            self._probed[replacing, wanted] = path, msgspec.msgpack.decode(packed, type=Probed)
        return self._probed[replacing, wanted]

    @contextlib.contextmanager
    def traced(
        self, inputs: Sequence[Array], *, replacing: bool = False, wanted: int | None = None
    ) -> Iterator[tuple[Child, Probed]]:
        """The probed module, in a child on this machine that has been given the inputs."""
        path, probed = self.probed(replacing=replacing, wanted=wanted)
        entry, devices = self.workload.entry, devices_of(self.model.program, None)
        kinds = zip(entry.arguments, self.workload.types, strict=True)
        arguments = tuple(kind.dtype if one.is_tensor else None for one, kind in kinds)
        driver = "local-task" if devices.is_cpu else devices.drivers[0]
        module = ProbedModule(str(path), probed.probes, entry.name, arguments, driver)
        with open_child(Setup("iree", module=module, parameters=self.weight_paths)) as child:
            child.give(inputs)
            yield child, probed

    def commands(self, probed: Probed) -> list[int | None]:
        """Each probe's command. Alike dispatches are in the same order in both compiles."""
        alike = defaultdict(list)
        for index, command in enumerate(self.model.program.commands):
            alike[command.symbol, command.nodes].append(index)
        found: dict[int | None, int | None] = {None: None}
        for probe in probed.probes:
            if probe.dispatch not in found:
                left = alike[probe.name.partition(" #")[0], probe.nodes]
                found[probe.dispatch] = left.pop(0) if left else None
        return [found[probe.dispatch] for probe in probed.probes]
