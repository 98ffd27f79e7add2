"""`matrix_remarks`, and the `MatrixAnalysis` that it returns."""

import numbers
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd

from iree_insight.analysis import progress, script
from iree_insight.analysis.result import Result
from iree_insight.device.choose import DeviceLike, choose, system_of
from iree_insight.device.description import DeviceDesc, SystemDesc
from iree_insight.errors import InsightError
from iree_insight.files import PathLike
from iree_insight.matrix import frames
from iree_insight.matrix.devices import settings_of
from iree_insight.matrix.model import Code, Layout
from iree_insight.matrix.session import MatrixSession, Saved, Settings
from iree_insight.matrix.sources import make_source
from iree_insight.toolchain.flags import split_flags
from iree_insight.units import plural

if TYPE_CHECKING:
    from iree_insight.program.storage import Stored
    from iree_insight.ui.core.handler import Handler
    from iree_insight.ui.matrix.state import State


def matrix_remarks(
    source: PathLike,
    *,
    target: str | None = None,
    vector_width: int | None = None,
    device: DeviceLike | None = None,
    flags: str | Iterable[str] = (),
    contract: bool | None = None,
    layout: Layout | None = None,
    clang: PathLike | None = None,
) -> "MatrixAnalysis":
    """Run LLVM's LowerMatrixIntrinsics pass, and count what it makes of each matrix expression.

    Args:
        source: A path or source text: C or C++ with clang's `matrix_type`, or LLVM IR. It may
            also be the records of your own build: a `.opt.yaml` file, a folder of them, or a
            `-Rpass` log.
        target: A triple with an optional CPU, such as `"x86_64-linux-gnu:x86-64-v3"`. By
            default it is the IR's own, or else the host CPU.
        vector_width: The bits in a vector register, a power of two from 64 to 2048.
        device: A description, a preset's name or a path. It supplies the target and the width
            where they are not given.
        flags: clang's flags, such as `-I` and `-D`.
        contract: Whether multiply-adds may be fused. By default the source and the flags
            decide.
        layout: `"column-major"` or `"row-major"`. By default the flags decide.
        clang: The name or path of a compiler to use in place of the bundled one.

    Returns:
        A `MatrixAnalysis`.

    Raises:
        InsightError: The input is bad, or the compile fails.

    Example:
        source = '''
        typedef float m4 __attribute__((matrix_type(4, 4)));
        void square(m4 *a) { *a = *a * *a; }
        '''
        ii.matrix_remarks(source, vector_width=128).expressions
    """
    given = make_source(source)
    if not isinstance(clang, str | os.PathLike | None):
        raise InsightError(f"clang must be a program's name or path, not {clang!r:.80}.")
    chosen, system = _chosen(device)
    settings = Settings(
        **_changes(chosen, target, vector_width, contract, layout),
        flags=split_flags(flags),
        clang=None if clang is None else os.fspath(clang),
    )
    with progress.shown(given.title):
        return MatrixAnalysis(MatrixSession.run(given, settings), chosen, system)


def _chosen(device: DeviceLike | None) -> tuple[DeviceDesc | None, SystemDesc | None]:
    """The device to lower for, and the description that it is part of."""
    system = None if device is None else system_of(device)
    return None if system is None else choose(system), system


def _changes(
    device: DeviceDesc | None, target: object, width: object, contract: object, layout: object
) -> dict[str, Any]:
    if isinstance(width, numbers.Real) and float(width).is_integer():
        width = int(float(width))
    given = {"target": target, "vector_width": width, "contract": contract, "layout": layout}
    changes = {name: value for name, value in given.items() if value is not None}
    return changes if device is None else settings_of(device) | changes


class MatrixAnalysis(Result):
    """LLVM's lowering of one source. Made by `matrix_remarks` or `load`.

    As the value of a notebook cell it shows its dashboard. A count that cannot be known is `pd.NA`,
    and `notes` says why.
    """

    _KIND = "matrix"

    def __init__(
        self,
        session: MatrixSession,
        device: DeviceDesc | None = None,
        system: SystemDesc | None = None,
    ) -> None:
        self._session = session
        self._device = device
        self._system = system

    def at(
        self,
        *,
        target: str | None = None,
        vector_width: int | None = None,
        device: DeviceLike | None = None,
        contract: bool | None = None,
        layout: Layout | None = None,
    ) -> "MatrixAnalysis":
        """Lower the same source again with other settings. Those left out stay as they are.

        Args:
            target: A triple with an optional CPU. A new target brings its own width, and compiles
                the source again, which must be unchanged, as must its headers.
            vector_width: The bits in a vector register, a power of two from 64 to 2048.
            device: Supplies the target and the width where they are not given.
            contract: Whether multiply-adds may be fused.
            layout: `"column-major"` or `"row-major"`.

        Returns:
            A new `MatrixAnalysis`.

        Raises:
            InsightError: A setting is bad, the source has changed, or it is a build's records,
                which cannot be lowered again.

        Example:
            source = '''
            typedef float m4 __attribute__((matrix_type(4, 4)));
            void square(m4 *a) { *a = *a * *a; }
            '''
            ii.matrix_remarks(source).at(vector_width=64).functions
        """
        chosen, system = _chosen(device)
        changes = _changes(chosen, target, vector_width, contract, layout)
        if "target" in changes:
            changes.setdefault("vector_width", None)
        with progress.shown(self._session.source.title):
            session = self._session.at(**changes)
        return MatrixAnalysis(session, chosen or self._device, system or self._system)

    @property
    def expressions(self) -> pd.DataFrame:
        """A row for each remark. The counts of a `fused` one are the unfused ones."""
        return frames.expressions(self._session.lowering)

    @property
    def ops(self) -> pd.DataFrame:
        """A row for each node of each expression. Nodes add up to its own and its shared counts."""
        return frames.ops(self._session.lowering)

    @property
    def functions(self) -> pd.DataFrame:
        """A row for each function, with shared and inlined work counted once.

        Its real `code_bytes`, `stack_bytes` and `spills` come from finishing the compile, on first
        use. They are `pd.NA` for records, and at a width that is not the target's own.
        """
        return frames.functions(self._session.lowering, self._code())

    def assembly(self, function: str) -> str:
        """Give the assembly of one function.

        Args:
            function: Its name, as `functions` has it.

        Returns:
            The text, with LLVM's comments on spills and reloads.

        Raises:
            InsightError: There is no such function, or no code: see `functions`.

        Example:
            source = '''
            typedef float m4 __attribute__((matrix_type(4, 4)));
            void square(m4 *a) { *a = *a * *a; }
            '''
            print(ii.matrix_remarks(source).assembly("square"))
        """
        code = self._code()
        if not isinstance(function, str) or function not in code.functions:
            names = ", ".join(code.functions) or "none"
            raise InsightError(
                code.absence or f"There is no code for {function!r:.80}. There is for: {names}."
            )
        return code.functions[function].assembly

    def _code(self) -> Code:
        with progress.shown(self._session.source.title):
            return self._session.code(self._session.width)

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each chain of multiplies that is cheaper in another order."""
        return frames.findings(self._session.lowering)

    @property
    def widths(self) -> pd.DataFrame:
        """A row for each function at each register width. The pass runs once for each width."""
        return frames.widths(self._session.widths())

    @property
    def vector_width(self) -> int | None:
        """The bits in a vector register, if that is known and the same for all functions."""
        return self._session.lowering.register_bits or self._session.settings.vector_width

    @property
    def notes(self) -> tuple[str, ...]:
        """Why a count is unknown, unfused or missing, or why there is no expression."""
        return tuple(self._session.lowering.notes)

    @property
    def skipped(self) -> int:
        """The number of damaged records that were left out."""
        return self._session.lowering.skipped

    def __repr__(self) -> str:
        lowering = self._session.lowering
        parts = [plural(len(lowering.expressions), "expression")]
        if cost := lowering.cost:
            parts += map(plural, cost, ("store", "load", "compute op"))
        summary = f"<MatrixAnalysis of {self._session.source.title}: {', '.join(parts)}>"
        return "\n".join([summary, *lowering.notes])

    def _new_dashboard(self) -> "Handler[Any]":
        from iree_insight.ui.matrix.dashboard import matrix_dashboard

        return matrix_dashboard(self._session, self._device, self._system)

    def _of_state(self, state: "State") -> "MatrixAnalysis":
        session = state.session
        if state.width != session.width:
            session = session.at(vector_width=state.width or None)
        shown = MatrixAnalysis(session, state.editing.device, state.editing.system)
        shown._made_by = self._made_by
        return shown

    def _expression(self) -> str:
        source, settings = self._session.source, msgspec.structs.asdict(self._session.settings)
        flags, clang = settings.pop("flags") or None, settings.pop("clang")
        if self._made_by:
            return self._made_by + script.call(".at", **settings).removesuffix(".at()")
        given = source.name if source.text is None else source.text
        return script.call("ii.matrix_remarks", given, **settings, flags=flags, clang=clang)

    def _inputs(self) -> list[Path]:
        source = self._session.source
        return [] if source.text is not None or source.kind == "records" else [Path(source.name)]

    def _body(self) -> Saved:
        return self._session.saved()

    @classmethod
    def _restore(cls, stored: "Stored") -> "MatrixAnalysis":
        return cls(MatrixSession.restore(stored.decode(Saved), stored.path))
