"""A folder that runs one diverging dispatch on the inputs that it really had."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from iree_insight.errors import InsightError, one_line
from iree_insight.experiment.harness import without_whole_model_flags
from iree_insight.experiment.runner import Argument, Call, input_flags
from iree_insight.experiment.workload import tensor_argument
from iree_insight.files import PathLike
from iree_insight.input_guard import guarding
from iree_insight.model.input_files import input_files
from iree_insight.model.module import module_flags
from iree_insight.output_folder import DIVERGENCE, output_folder
from iree_insight.program.arrays import Array
from iree_insight.program.references import Step
from iree_insight.toolchain import process
from iree_insight.toolchain.flag_file import write_flag_file, write_runtime_flags
from iree_insight.verify.results import Verification
from iree_insight.verify.subject import Subject
from iree_insight.verify.traces import Trace

_README = """\
THIS FOLDER HOLDS YOUR DATA. The input files are the real operands of one dispatch: values made from
your inputs, and your model's weights. Look before you share it.

{title}
{summary}

Compile the dispatch, and run it:
    iree-compile dispatch.mlir @flags.txt -o dispatch.vmfb
    iree-run-module --flagfile=run.txt

actual.bin is what it gave in the model, as {kind}.
"""


def write_reproducer(
    subject: Subject,
    trace: Trace,
    inputs: Sequence[Array],
    result: Verification,
    folder: PathLike | None,
) -> Path:
    """With no `folder`, it is a new one in the temporary folder, which only its owner can read."""
    process.report("writing the reproducer")
    latest: dict[int, Array] = {}
    operands: list[tuple[int, Array]] = []
    with subject.traced(inputs, wanted=trace.probe.dispatch) as (child, probed):
        if not probed.dispatch:
            raise InsightError(
                "A dispatch with data-tiled tensors or float scalars cannot run alone."
            )

        def keep(number: int, step: Step, values: Array) -> None:
            """In a loop, the wanted run is the one that gives the trace's values again."""
            assert step.probe is not None
            if (probe := probed.probes[step.probe]).role == "operand":
                latest[step.probe] = values
            is_wanted = (probe.name, probe.dispatch) == (trace.probe.name, trace.probe.dispatch)
            if is_wanted and (not operands or values.tobytes() == trace.values.tobytes()):
                operands[:] = latest.items()

        child.walk(keep)
    folder = folder or Path(tempfile.mkdtemp(prefix="iree-insight-your-data-"))
    with guarding(input_files(subject.model)), output_folder(folder, DIVERGENCE) as (draft, target):
        arguments = [
            Argument(str(values.item()))
            if (probe := probed.probes[number]).is_scalar
            else tensor_argument(values, probe.dtype, draft / f"{probe.name}.bin")
            for number, values in operands
        ]
        actual = tensor_argument(trace.values, trace.probe.dtype, draft / "actual.bin")
        (draft / "dispatch.mlir").write_text(probed.dispatch, "utf-8")
        write_flag_file(without_whole_model_flags(module_flags(subject.model)), draft)
        flags = ["--module=dispatch.vmfb", "--function=main", *subject.devices.flags]
        flags += input_flags(Call("main", arguments), lambda file: file.name)
        write_runtime_flags(draft / "run.txt", flags)
        summary = one_line(" ".join([result.headline, *result.sentences(subject.model.program)]))
        text = _README.format(
            title=one_line(subject.model.title), summary=summary, kind=actual.text
        )
        (draft / DIVERGENCE.mark).write_text(text, "utf-8", "replace")
    return target
