"""The job that writes a transform script, which stops a compile of other kernels than were tuned.

IREE substitutes a tuned kernel by its name alone. The script holds each one as it was formed,
constants included, and compares the compile's own kernel of that name with it.
"""

from collections.abc import Mapping
from pathlib import Path

from iree.compiler import ir

from iree_insight.program.checkpoint import Checkpoint
from iree_insight.toolchain.request import Request
from iree_insight.worker.checkpoint import resume
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.executables import executables_in

_MESSAGE = "flags.txt was tuned for another model, or for other weights. Tune this model again"
_SCRIPT = """\
// flags.txt has iree-compile run this. It stops the compile if a kernel is not the one that was
// tuned, since the tuned kernel's file would then put other weights into the module.
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: !transform.any_op {{transform.readonly}}) {{
{checks}
    transform.yield
  }}
}}
"""
_CHECK = """\
    %named{number} = transform.structured.match ops{{["hal.executable"]}}
      attributes {{sym_name = {name}}} in %root : (!transform.any_op) -> !transform.any_op
    transform.foreach %named{number} : !transform.any_op {{
    ^bb0(%executable: !transform.any_op):
      %kernel = transform.structured.match ops{{["builtin.module"]}} in %executable
        : (!transform.any_op) -> !transform.any_op
      transform.iree.match.regions %kernel : !transform.any_op {{
builtin.{kernel}
      }} loc("{message}")
    }}"""


def kernel_guard(payload: tuple[Request, Checkpoint | None], folder: Path) -> bytes:
    """For the executables that the request has tilings for."""
    request, checkpoint = payload
    observer = _Observer()
    if checkpoint is None:
        run_pipeline(request, folder, observer)
    else:
        resume(checkpoint, request, folder, observer)
    return _SCRIPT.format(checks="\n".join(observer.checks)).encode()


class _Observer(Observer):
    def __init__(self) -> None:
        self.checks: list[str] = []

    def hooks(self) -> Mapping[Point, Hook]:
        return {Point.EXECUTABLE_SOURCES: self._read}

    def _read(self, module: ir.Operation) -> None:
        for number, executable in enumerate(executables_in(module)):
            if mlir.text(executable, "sym_name") in self.compiler.request.tilings:
                [kernel] = mlir.descendants(executable, "builtin.module")
                text = kernel.get_asm(use_local_scope=True).removeprefix("builtin.").rstrip()
                name = executable.attributes["sym_name"]
                self.checks.append(
                    _CHECK.format(number=number, name=name, kernel=text, message=_MESSAGE)
                )
