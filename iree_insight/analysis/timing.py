"""The methods of an analysis that are about time, and the calibration that they rest on."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from iree_insight.analysis import progress
from iree_insight.cost.devices import device_for, warn_of_other_target
from iree_insight.device.choose import DeviceLike, choose
from iree_insight.device.description import DeviceDesc
from iree_insight.errors import InsightError
from iree_insight.files import PathLike
from iree_insight.frames.timings import timing_frame
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement
from iree_insight.program.codegen import KernelCode
from iree_insight.toolchain.archives import Parameters

if TYPE_CHECKING:
    from iree_insight.experiment.workload import Inputs
    from iree_insight.ui.core.widget import Dashboard


def calibrate(*, cores: int | None = None, profiles: PathLike | None = None) -> DeviceDesc:
    """Time small IREE kernels on this machine, and fit a description of it to them.

    It takes about a minute, and is best run on an otherwise idle machine.

    Args:
        cores: The number of cores to run on. By default they are those that `measure` uses.
        profiles: The folder of `calibration_bundle`, after it has run on another machine. That
            machine is then the one that is described, and nothing runs here.

    Returns:
        An ordinary description: edit it with `replace`, and keep it with `write`.

    Example:
        ii.calibrate().write("this-machine.json")
    """
    from iree_insight.cost.board import calibrate_from
    from iree_insight.cost.calibrate import calibrate

    if profiles is not None and cores is not None:
        raise InsightError("The cores of profiles are those that their bundle was written for.")
    with progress.shown("Calibrating"):
        return calibrate(cores) if profiles is None else calibrate_from(profiles)


def calibration_bundle(folder: PathLike, device: DeviceLike, *, cores: int = 1) -> Path:
    """Write the kernels of `calibrate`, for another machine, with a script that times them.

    Run `sh run.sh` in the folder there, bring it back, and give it to `calibrate` as `profiles`.

    Args:
        folder: It is made if need be. Only the files of an earlier bundle are replaced.
        device: The other machine's target and cache sizes: a `DeviceDesc`, a preset's name, a
            `SystemDesc` or the path of one.
        cores: The number of its cores to run on.

    Returns:
        The folder.

    Example:
        ii.calibration_bundle("probes", "cortex-a76")
    """
    from iree_insight.cost.board import write_probes

    with progress.shown("Compiling the probes"):
        return write_probes(choose(device).replace(NUM_CORES=cores), folder)


def _frame_of(invocation: Invocation, measurement: Measurement) -> pd.DataFrame:
    table = timing_frame(invocation.execution, measurement.timings)
    table.attrs.update(call_s=measurement.call_s, overhead_s=measurement.overhead_s)
    return table


class TimingMethods:
    _invocation: Invocation
    _widget: "Dashboard | None"
    _taken_from: "Dashboard | None" = None
    _measured: Measurement | None = None

    @property
    def device(self) -> DeviceDesc:
        """What `estimate` predicts for: the device that was given, else one like the target."""
        return device_for(self._invocation)

    @property
    def measurement(self) -> pd.DataFrame | None:
        """The frame of the latest `measure` for these shapes, the dashboard's too, or None."""
        found = self._invocation.measurement
        return None if found is None else _frame_of(self._invocation, found)

    def estimate(self, device: DeviceLike | None = None, *, codegen: bool = True) -> pd.DataFrame:
        """Predict each command's time in one call, start-up aside. The model is not run.

        Args:
            device: A `DeviceDesc`, a preset's name, a `SystemDesc` or the path of one. By default
                it is `device`. What it does not say comes from a preset.
            codegen: Price the code that IREE generates for the device and its target, which
                finishes the compile the first time. With False, the estimate is a rough one from
                the ops' shapes, and runs no compiler. It can be many times off.

        Returns:
            A row for each command. `predicted_s` covers all its executions, and `bound` says what
            limits it. Nine in ten measured times lie from `low_s` to `high_s`, unless `unvalidated`
            gives a reason for doubt. Where a kernel's code cannot be had, its `method` is `rough`,
            and `unvalidated` says why. With `codegen`, further columns split the time into terms.
            The frame's `attrs["assumed"]` lists the properties taken from a preset.

        Example:
            a = ii.analyze(demo.source()).at(dims={"sequence_length": 64})
            a.estimate()[["symbol", "predicted_s", "bound"]]
            a.estimate("cortex-a76", codegen=False)["predicted_s"].sum()
        """
        from iree_insight.cost.estimate import estimate
        from iree_insight.cost.generated import for_target, generated_codes

        invocation, chosen = self._invocation, device_for(self._invocation, device)
        codes: Sequence[KernelCode] | None = None
        why_no_code = None
        if codegen:
            try:
                with progress.shown(invocation.model.title):
                    invocation = invocation if device is None else for_target(invocation, chosen)
                    codes = generated_codes(invocation, chosen)
            except InsightError as error:
                codes, why_no_code = (), str(error)
            self._redraw()
        warn_of_other_target(invocation, chosen)
        return estimate(invocation, chosen, codes, why_no_code)

    def _redraw(self) -> None:
        """Has the dashboards show what was just attached to the model."""
        for widget in filter(None, (self._widget, self._taken_from)):
            widget._handler.handle({"edit": "open"})

    def measure(
        self,
        inputs: "Inputs | None" = None,
        *,
        parameters: Parameters | None = None,
        device: DeviceLike | None = None,
        repeats: int = 10,
        profile: PathLike | None = None,
        cores: int | None = None,
        on: str | None = None,
    ) -> pd.DataFrame:
        """Finish the compile, run it on a CPU or a GPU, and time each command of the call.

        Args:
            inputs: Arrays and numbers, by position or by name, or an `.npz` of them. Those left
                out are made up.
            parameters: Weight files, in place of those given to `analyze`. A scope that has none
                gets stand-ins.
            device: Gives the number of cores and the flags of code generation.
            repeats: The number of calls that are timed, after a warm-up.
            profile: An `.ireeprof` of this call, as a `bundle` records on another machine. It is
                read, and nothing runs here. `device` is then the machine that recorded it.
            cores: The CPU cores to run on. By default they are the device's `NUM_CORES`, and with
                no device, all that IREE's runtime would use.
            on: Another machine to run on, as `"ssh://[user@]host[:port]"`. It needs only the
                tools of IREE's runtime.

        Returns:
            A row for each command. `measured_s` is the median, and `spread_s` the distance between
            the quartiles. Both cover all of the command's executions in a call. The frame's
            `attrs["call_s"]` is a whole call with no profiler, and the rows add up to it with
            `attrs["overhead_s"]`. Both are None for a `profile`.

        Raises:
            InsightError: The machine cannot run the target, a dimension is unbound, or the
                profile is of another module or other shapes.

        Example:
            a = ii.analyze(demo.source()).at(dims={"sequence_length": 64})
            a.measure(repeats=3).nlargest(5, "measured_s")
        """
        from iree_insight.experiment.measure import measure
        from iree_insight.experiment.recorded_profile import measurement_of
        from iree_insight.experiment.runner import open_runner
        from iree_insight.experiment.workload import Workload

        if profile is not None and (cores, on) != (None, None):
            raise InsightError("A profile was recorded already, so cores and on cannot change it.")
        chosen = self._invocation.model.recipe.device if device is None else choose(device)
        with progress.shown(self._invocation.model.title):
            if profile is None:
                with open_runner(on, cores) as runner:
                    runner.devices_for(self._invocation, chosen)
                    workload = Workload.of(self._invocation, inputs, parameters)
                    measurement = measure(runner, workload, chosen, repeats)
            else:
                workload = Workload.of(self._invocation, inputs)
                recorder = device_for(self._invocation, device)
                measurement = measurement_of(workload.invocation, profile, recorder)
        invocation = workload.invocation
        invocation.model.measurements.add(measurement)
        self._measured = measurement
        self._redraw()
        return _frame_of(invocation, measurement)

    def refit(self, device: DeviceLike | None = None) -> DeviceDesc:
        """Fit a device's figures to this analysis's latest `measure`.

        The fit is made at the cores and flags that the measurement was taken with.

        Args:
            device: The description to start from. By default it is `device`.

        Returns:
            The fitted description. Figures that this program does not exercise stay as they are.

        Example:
            a = ii.analyze(demo.source()).at(dims={"sequence_length": 64})
            a.measure(repeats=3)
            a.estimate(a.refit())
        """
        from iree_insight.cost.refit import refitted

        measurement = self._measured or self._invocation.measurement
        if measurement is None or not measurement.timings:
            raise InsightError("There is nothing to fit to. First call measure().")
        with progress.shown(self._invocation.model.title):
            return refitted(self._invocation, measurement, device_for(self._invocation, device))
