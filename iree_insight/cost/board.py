"""Calibrating another machine: a folder of probes goes out, and comes back with their profiles."""

import shutil
from pathlib import Path

from iree_insight.cost import fit
from iree_insight.cost.calibrate import ROUNDS, fitted, probe_calls
from iree_insight.device.choose import choose
from iree_insight.device.description import DeviceDesc
from iree_insight.errors import InsightError
from iree_insight.experiment.bundle_text import run_flags
from iree_insight.experiment.profiler import profiling_flag
from iree_insight.experiment.recorded_profile import measurement_of
from iree_insight.experiment.runner import WARM_UPS, Argument, Call, timing_flags
from iree_insight.experiment.workload import Workload
from iree_insight.files import PathLike, as_path
from iree_insight.model.invocation import Invocation
from iree_insight.output_folder import PROBES, output_folder
from iree_insight.toolchain import process
from iree_insight.toolchain.flag_file import write_lines

DEVICE_FILE, SCRIPT = "device.json", "run.sh"
_REPEATS = 5
_LARGEST_INPUT_FILE = 64 << 10
_SCRIPT_TEXT = f"""\
#!/bin/sh
# Times each probe with the runtime of the IREE release that compiled them, and leaves its profiles
# here. Run it on an idle machine. Then bring the folder back for
#     iree-insight calibrate --profiles FOLDER
set -e
cd "$(dirname "$0")"
for round in $(seq "${{ROUNDS:-{ROUNDS}}}"); do
  for flags in *.flags; do
    echo "Round $round: ${{flags%.flags}}"
    ${{BENCHMARK:-iree-benchmark-module}} --flagfile="$flags" \\
      {" ".join(timing_flags(WARM_UPS + _REPEATS))} \\
      {profiling_flag(on_cpu=True)} \\
      --device_profiling_output="${{flags%.flags}}.$round.ireeprof" >/dev/null
  done
done
"""


def write_probes(device: DeviceDesc, folder: PathLike) -> Path:
    if device.type != "CPU":
        raise InsightError(f"Only a CPU is calibrated, and this is a {device.type}.")
    with output_folder(folder, PROBES) as (draft, target), probe_calls(device, device) as calls:
        modules = dict.fromkeys(built.module for _, built in calls)
        names = {module: f"probes{index}.vmfb" for index, module in enumerate(modules)}
        for module, name in names.items():
            shutil.copyfile(module, draft / name)
        for case, built in calls:
            flags = run_flags(case, _call(case, draft), names[built.module])
            write_lines(draft / f"{_name(case)}.flags", flags)
        device.write(draft / DEVICE_FILE)
        (draft / SCRIPT).write_text(_SCRIPT_TEXT, "utf-8", newline="\n")
    return target


def calibrate_from(folder: PathLike) -> DeviceDesc:
    """Each probe needs a profile of at least one round."""
    home = as_path(folder)
    if not (home / DEVICE_FILE).is_file():
        raise InsightError(f"{home} is not a folder of probes: it has no {DEVICE_FILE}.")
    device = choose(home / DEVICE_FILE)
    with probe_calls(device, device) as calls:
        cases = {_name(case): (case, built.codes) for case, built in calls}
    profiles = {name: sorted(home.glob(f"{name}.*.ireeprof")) for name in cases}
    if missing := [name for name, files in profiles.items() if not files]:
        raise InsightError(
            f"{home} has no profile of {len(missing)} of its {len(cases)} probes, such as "
            f"{missing[0]}. Run {SCRIPT} on the other machine, and bring the folder back."
        )
    timed = []
    for done, (name, (case, codes)) in enumerate(cases.items()):
        process.report_count("reading profiles", done, len(cases))
        rounds = [measurement_of(case, file, device).timings for file in profiles[name]]
        fastest = [min(each, key=lambda t: t.measured_s or 0) for each in zip(*rounds, strict=True)]
        timed.append(fit.Timed(case.execution, fastest, codes))
    return fitted(device, timed)


def _name(case: Invocation) -> str:
    return "-".join(map(str, (case.function, *case.dims.values())))


def _call(case: Invocation, folder: Path) -> Call:
    """A large input is one repeated value, which takes no room in the folder."""

    def kept(text: str, file: Path | None) -> Argument:
        if file is None:
            return Argument(text)
        if file.stat().st_size > _LARGEST_INPUT_FILE:
            return Argument(f"{text}=1")
        return Argument(text, Path(shutil.move(file, folder / f"{_name(case)}.{file.name}")))

    with process.scratch() as scratch:
        workload = Workload.of(case)
        function, arguments = workload.call(workload.inputs(), scratch)
        return Call(function, [kept(*one) for one in arguments])
