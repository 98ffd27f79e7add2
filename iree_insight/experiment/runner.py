"""Runs modules on one machine, and gives their outputs, their times and their profiles.

What one module does wrong is returned as its result, so that the others go on. Only a fault of the
machine is raised.
"""

import contextlib
import filecmp
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import msgspec
import numpy as np

from iree_insight.device.description import DeviceDesc
from iree_insight.errors import InsightError
from iree_insight.experiment import sequence
from iree_insight.experiment.check import Tensor
from iree_insight.experiment.drivers import Devices, devices_of, require_runnable
from iree_insight.experiment.failures import failure_of
from iree_insight.experiment.machines import open_machine
from iree_insight.experiment.machines.machine import Command, Machine
from iree_insight.experiment.noise import Times
from iree_insight.experiment.profiler import Event, profiling_flag, read_profile
from iree_insight.model.invocation import Invocation
from iree_insight.program.arrays import Array
from iree_insight.units import plural

WARM_UPS = 2
TIMING_S = 1.5
"""How long one module's turns take in all, unless its calls are too slow for that."""
_FEWEST_ROUNDS, _MOST_ROUNDS, _MOST_CALLS, _MOST_PROFILED_CALLS = 5, 11, 200, 20

Parameters = Mapping[str, Sequence[Path]]
"""The weight files of each scope."""


class Module(NamedTuple):
    """A `.vmfb`, with all that loads it."""

    path: Path
    devices: Devices
    parameters: Parameters = MappingProxyType({})


class Argument(NamedTuple):
    """A number as `text`, or a tensor's shape and type, with its bytes in `file`."""

    text: str
    file: Path | None = None


class Call(NamedTuple):
    function: str
    arguments: Sequence[Argument] = ()


class Run(NamedTuple):
    module: Module
    call: Call


Rival = Callable[[int], Sequence[float]]
"""Makes so many calls of something that is not IREE's, and gives the seconds of each."""


class Turn(NamedTuple):
    """One process. `seconds` has each call after the `warm_ups`. `events` cover every call."""

    seconds: Sequence[float]
    warm_ups: int
    events: Sequence[Event] = ()

    @property
    def calls(self) -> int:
        return self.warm_ups + len(self.seconds)


class _Report(msgspec.Struct):
    class Row(msgspec.Struct):
        run_type: str
        real_time: float

    benchmarks: list[Row]


@contextlib.contextmanager
def open_runner(on: str | None = None, cores: int | None = None) -> Iterator["Runner"]:
    if not (cores is None or (isinstance(cores, int | np.integer) and cores is not True)):
        raise InsightError(f"cores must be a whole number, not {cores!r:.80}.")
    with open_machine(on) as machine:
        most = machine.hardware.threads
        if cores is not None and not 1 <= cores <= most:
            raise InsightError(f"cores must be from 1 to {most} on {machine.title}, not {cores}.")
        yield Runner(machine, cores and int(cores))


class Runner:
    """`cores` are the user's own choice. A process that takes over `timeout_s` has hung."""

    def __init__(self, machine: Machine, cores: int | None = None) -> None:
        self.machine, self.cores = machine, cores
        self.timeout_s: float | None = None
        self._numbers = itertools.count()

    def devices_for(self, invocation: Invocation, device: DeviceDesc | None) -> Devices:
        """Raises `NotRunnable` if the machine cannot run this compile."""
        devices = devices_of(invocation.program, device)
        require_runnable(invocation, devices, self.machine)
        if not devices.is_cpu:
            return devices._replace(cores=None)
        most = self.machine.default_cores
        cores = self.cores or min(devices.cores or most, most)
        return devices._replace(cores=cores, oversubscribed=cores > most)

    def outputs(self, module: Module, calls: Sequence[Call]) -> list[Tensor] | InsightError:
        """The `slots`, each under a name for people."""
        if isinstance(found := self.slots(module, calls), InsightError):
            return found
        return [Tensor(_name(slot, calls), values) for slot, values in found.items()]

    def slots(
        self, module: Module, calls: Sequence[Call]
    ) -> dict[sequence.Slot, Array] | InsightError:
        """What these calls give, one after another in one process, and the arguments they write."""
        with self._files(".vmfb") as names:
            driver = self.machine.folder / next(names)
            try:
                slots = sequence.write_sequence(module.path, [c.function for c in calls], driver)
            except InsightError as error:
                return error
            words = [*self._loading(module), f"--module={self.machine.name_of(driver)}"]
            words += [f"--function={sequence.FUNCTION}", "--output_max_element_count=0"]
            words += [word for call in calls for word in self._inputs(call)]
            with self._files(".bin") as more:
                results = [next(more) for _ in slots]
                words += [word for name in results for word in ("--output=-", f"--output=@{name}")]
                command = Command("iree-run-module", words, results, self.timeout_s)
                [finished] = self.machine.run([command])
                if failure := failure_of(finished):
                    return failure
                assert finished is not None
                files = [self.machine.folder / name for name in results]
                try:
                    arrays = sequence.read_slots(finished.stdout, files)
                except InsightError as error:
                    return error
                return {
                    slot: values
                    for slot, values, file in zip(slots, arrays, files, strict=True)
                    if not _is_unwritten_argument(slot, calls, file)
                }

    def time(
        self, runs: Sequence[Run | Rival], seconds: float = TIMING_S, *, rounds: int | None = None
    ) -> list[Times | InsightError]:
        """Each run's whole call. Any two of the results can go to `noise.compare`."""
        return [
            turns
            if isinstance(turns, InsightError)
            else Times(tuple(float(np.median(turn.seconds)) for turn in turns))
            for turns in self.take_turns(runs, seconds, rounds=rounds)
        ]

    def take_turns(
        self,
        runs: Sequence[Run | Rival],
        seconds: float = TIMING_S,
        *,
        rounds: int | None = None,
        profiled: bool = False,
    ) -> list[list[Turn] | InsightError]:
        """Each run's turn in each round, for about so many `seconds` a run.

        The runs take turns, so that a busy moment on the machine slows them all alike, and each
        round starts with another. A first round, which is not kept, finds how many calls fill one.
        """
        first = self._turns([(run, 1, 1) for run in runs], "warming up", profiled=False)
        each_s = {n: max(t.seconds[0], 1e-9) for n, t in enumerate(first) if isinstance(t, Turn)}
        fitting = seconds / (2 * max(each_s.values(), default=1))
        rounds = rounds or int(np.clip(fitting, _FEWEST_ROUNDS, _MOST_ROUNDS))
        most = _MOST_PROFILED_CALLS if profiled else _MOST_CALLS
        counts = {n: int(np.clip(seconds / rounds / s, 1, most)) for n, s in each_s.items()}
        order = [int(n) for shift in range(rounds) for n in np.roll([*counts], shift)]
        wanted = [(runs[n], WARM_UPS if counts[n] > 3 else 1, counts[n]) for n in order]
        found: list[list[Turn] | InsightError] = [
            [] if isinstance(turn, Turn) else turn for turn in first
        ]
        for n, turn in zip(order, self._turns(wanted, "timing", profiled=profiled), strict=True):
            if isinstance(turn, InsightError):
                found[n] = turn
            elif isinstance(own := found[n], list):
                own.append(turn)
        return found

    def profile(self, run: Run, calls: int) -> Turn:
        return self.turn(run, calls, profiled=True)

    def turn(self, run: Run, calls: int, *, profiled: bool = False) -> Turn:
        """One process with so many calls after its warm-up. Raises if it fails."""
        [turn] = self._turns([(run, WARM_UPS, calls)], "", profiled=profiled)
        if isinstance(turn, InsightError):
            raise turn
        return turn

    def _turns(
        self, wanted: Sequence[tuple[Run | Rival, int, int]], activity: str, *, profiled: bool
    ) -> list[Turn | InsightError]:
        """Each is a run, its warm-ups and its timed calls. Runs in a row are sent together."""
        found: list[Turn | InsightError] = []
        waiting: list[tuple[Run, int, int]] = []
        for run, warm_ups, calls in wanted:
            if isinstance(run, Run):
                waiting.append((run, warm_ups, calls))
                continue
            found += self._processes(waiting, activity, profiled=profiled)
            found.append(Turn(run(warm_ups + calls)[warm_ups:], warm_ups))
            waiting = []
        return found + self._processes(waiting, activity, profiled=profiled)

    def _processes(
        self, wanted: Sequence[tuple[Run, int, int]], activity: str, *, profiled: bool
    ) -> list[Turn | InsightError]:
        if not wanted:
            return []
        with self._files(".json") as reports, self._files(".ireeprof") as profiles:
            commands = [
                self._benchmark(run, warm_ups + calls, next(reports), profiled and next(profiles))
                for run, warm_ups, calls in wanted
            ]
            outcomes = self.machine.run(commands, activity)
            return [
                failure_of(finished) or self._read_turn(command, warm_ups)
                for command, finished, (_, warm_ups, _) in zip(
                    commands, outcomes, wanted, strict=True
                )
            ]

    def _benchmark(self, run: Run, calls: int, report: str, profile: str | bool) -> Command:
        words = [*self._loading(run.module), f"--function={run.call.function}"]
        words += [*self._inputs(run.call), *timing_flags(calls)]
        words += ["--time_unit=ns", f"--benchmark_out={report}"]
        results = [report]
        if isinstance(profile, str):
            mode = profiling_flag(on_cpu=run.module.devices.is_cpu)
            words += [mode, f"--device_profiling_output={profile}"]
            results.append(profile)
        return Command("iree-benchmark-module", words, results, self.timeout_s)

    def _read_turn(self, command: Command, warm_ups: int) -> Turn:
        report, *profile = (self.machine.folder / name for name in command.results)
        rows = msgspec.json.decode(report.read_bytes().replace(b"NaN", b"0"), type=_Report)
        seconds = [row.real_time / 1e9 for row in rows.benchmarks if row.run_type == "iteration"]
        return Turn(seconds[warm_ups:], warm_ups, read_profile(*profile) if profile else ())

    def _loading(self, module: Module) -> list[str]:
        name = self.machine.name_of
        files = {scope: [*map(name, paths)] for scope, paths in module.parameters.items()}
        return [f"--module={name(module.path)}", *module.devices.flags, *parameter_flags(files)]

    def _inputs(self, call: Call) -> list[str]:
        return input_flags(call, self.machine.name_of)

    @contextlib.contextmanager
    def _files(self, suffix: str) -> Iterator[Iterator[str]]:
        """New names for files in the machine's folder, which are removed when the block ends."""
        taken: list[str] = []

        def names() -> Iterator[str]:
            for number in self._numbers:
                taken.append(f"result{number}{suffix}")
                yield taken[-1]

        try:
            yield names()
        finally:
            for name in taken:
                (self.machine.folder / name).unlink(missing_ok=True)


def timing_flags(calls: int) -> list[str]:
    """Those that have `iree-benchmark-module` time each of so many calls."""
    return ["--benchmark_min_time=1x", f"--benchmark_repetitions={calls}"]


def input_flags(call: Call, name_of: Callable[[Path], str]) -> list[str]:
    return [
        f"--input={text}=@{name_of(file)}" if file else f"--input={text}"
        for text, file in call.arguments
    ]


def parameter_flags(files: Mapping[str, Sequence[str]]) -> list[str]:
    return [
        f"--parameters={scope}={name}" if scope else f"--parameters={name}"
        for scope, names in files.items()
        for name in names
    ]


def _is_unwritten_argument(slot: sequence.Slot, calls: Sequence[Call], file: Path) -> bool:
    if not slot.is_argument:
        return False
    given = calls[slot.call].arguments[slot.position].file
    return given is None or filecmp.cmp(given, file, shallow=False)


def _name(slot: sequence.Slot, calls: Sequence[Call]) -> str:
    function = calls[slot.call].function
    earlier = f" after {plural(slot.call, 'other call')}" if slot.call else ""
    return f"{'argument' if slot.is_argument else 'result'} {slot.position} of {function}{earlier}"
