"""A source with its settings, and its lowering at each register width that has been asked for."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import msgspec

from iree_insight.derived import derived
from iree_insight.errors import InsightError
from iree_insight.matrix import code, excerpts, explanations
from iree_insight.matrix.builds import read_build
from iree_insight.matrix.instrumentation import InstrumentedModule
from iree_insight.matrix.lowering import layout_of, lower
from iree_insight.matrix.model import IR_LISTING, WIDTHS, Code, Layout, Lowering, Place, SourceLines
from iree_insight.matrix.modules import Module, compile_module
from iree_insight.matrix.sources import Source, record_files
from iree_insight.toolchain import process, stored_flags
from iree_insight.toolchain.llvm.arguments import cleaned, llvm_options
from iree_insight.toolchain.llvm.clang import find_clang
from iree_insight.toolchain.llvm.targets import parse_target

OWN_WIDTH = 0
"""Stands for the target's own registers, among widths."""

_ANY_EXPRESSION = """typedef float m __attribute__((matrix_type(2, 2)));
void f(m *a) { *a = __builtin_matrix_transpose(*a); }
"""


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """None leaves a choice to the source and the flags."""

    target: str | None = None
    vector_width: int | None = None
    contract: bool | None = None
    layout: Layout | None = None
    flags: tuple[str, ...] = ()
    clang: str | None = None

    def __post_init__(self) -> None:
        if self.target is not None:
            parse_target(self.target)
        if self.vector_width is not None and self.vector_width not in WIDTHS:
            raise InsightError(
                f"The vector width must be {', '.join(map(str, WIDTHS[:-1]))} or {WIDTHS[-1]} "
                f"bits, not {self.vector_width!r:.40}."
            )
        if not isinstance(self.contract, bool | None):
            raise InsightError(f"contract must be True, False or None, not {self.contract!r:.40}.")
        if self.layout not in (None, *get_args(Layout)):
            raise InsightError(f"The layout is column-major or row-major, not {self.layout!r:.40}.")


class Saved(msgspec.Struct, frozen=True):
    """The body of a `.insight` file. Records have no `module`."""

    source: Source
    settings: Settings
    module: Module | None
    listings: SourceLines
    lowerings: dict[int, Lowering]
    code: Code | None = None


class MatrixSession:
    """One source and its settings. It runs the pass once for each width, on first request.

    `lowering` is the result at the chosen width, and `at` gives a session with other settings.
    """

    def __init__(self, saved: Saved, refused: str | None = None) -> None:
        """clang does not run while some flags of a saved file are `refused`."""
        self._refused = refused
        self.source, self.settings, self.module = saved.source, saved.settings, saved.module
        self.listings = saved.listings
        self._lowerings = saved.lowerings
        self._code = saved.code

    @classmethod
    def run(cls, source: Source, settings: Settings) -> "MatrixSession":
        if source.kind == "records":
            return cls(_of_records(source, settings))
        flags = cleaned(settings.flags)
        module = compile_module(find_clang(settings.clang), source, settings.target, flags)
        session = cls(Saved(source, settings, module, {}, {}))
        session.listings |= _source_lines(source, session._instrumented)
        return session._lowered()

    @classmethod
    def restore(cls, saved: Saved, path: Path) -> "MatrixSession":
        """Open a saved session. It uses the bundled clang, so a file cannot name a program."""
        nodes = (e.nodes for lowering in saved.lowerings.values() for e in lowering.expressions)
        trees = all(
            node.parent is None if index == 0 else node.parent in range(index)
            for tree in nodes
            for index, node in enumerate(tree)
        )
        if not trees or not {OWN_WIDTH, *(WIDTHS if saved.module else ())} <= {*saved.lowerings}:
            raise InsightError(f"{path} is damaged: it lacks a lowering, or a tree is broken.")
        settings = msgspec.structs.replace(saved.settings, clang=None)
        made = saved.code or code.NOT_SAVED
        machine = saved.module.machine if saved.module else ()
        refused = stored_flags.refused_for_clang(settings.flags, machine)
        return cls(msgspec.structs.replace(saved, settings=settings, code=made), refused)

    def saved(self) -> Saved:
        """The session with every width lowered, so that opening it needs no compiler."""
        lowerings = {bits: self._run(bits) for bits in (OWN_WIDTH, *self._other_widths())}
        made = self.code(OWN_WIDTH)
        settings = msgspec.structs.replace(self.settings, clang=None)
        return Saved(self.source, settings, self.module, self.listings, lowerings, made)

    def at(self, **changes: Any) -> "MatrixSession":
        """With these fields of `Settings` changed. Only what they affect is run again."""
        settings = Settings(**msgspec.structs.asdict(self.settings) | changes)
        changed = {name for name in changes if getattr(self.settings, name) != changes[name]}
        if self.module is None and changed:
            raise InsightError(
                f"{self.source.title} holds the records of one build, which cannot be lowered "
                "again. To try another target, width, contraction or layout, give the source."
            )
        if self.module and changed - {"vector_width", "contract", "layout"}:
            self._require_trusted_flags()
            self.module.require_same_files()
            return MatrixSession.run(self.source, settings)
        kept, made = (self._lowerings, self._code) if changed <= {"vector_width"} else ({}, None)
        session = MatrixSession(
            Saved(self.source, settings, self.module, self.listings, kept, made), self._refused
        )
        return session._lowered()

    @property
    def lowering(self) -> Lowering:
        return self.at_width(self.settings.vector_width or OWN_WIDTH)

    @property
    def width(self) -> int:
        """The key of `lowering` in `widths`."""
        bits = self.settings.vector_width or self.lowering.register_bits
        return bits if bits in WIDTHS and self.module else OWN_WIDTH

    @property
    def layout(self) -> Layout:
        return layout_of(self._options())

    def at_width(self, bits: int) -> Lowering:
        """The lowering at a width. The target's own is preferred, as fusion depends on it."""
        if self.module is None:
            return self._run(OWN_WIDTH)
        keeps_target = self.settings.target or self.settings.vector_width is None
        if keeps_target and self._run(OWN_WIDTH).register_bits == bits:
            return self._run(OWN_WIDTH)
        return self._run(bits)

    def widths(self) -> dict[int, Lowering]:
        """Narrowest first. `OWN_WIDTH` is there if the target's width is none of the others."""
        keys = sorted({self.width, *self._other_widths()})
        return {bits: self.at_width(bits) for bits in keys}

    def known_code(self, bits: int) -> Code | None:
        """The code for the lowering at a width, or None if that would take a compile."""
        if self.module is None:
            return code.OF_RECORDS
        if not self.at_width(bits).functions:
            return Code()
        is_own = bits == OWN_WIDTH or self.at_width(bits) is self._lowerings.get(OWN_WIDTH)
        return self._code if is_own else code.OTHER_WIDTH

    def code(self, bits: int) -> Code:
        """Generated on first request, since the back end can take longer than all else."""
        if (known := self.known_code(bits)) is not None:
            return known
        assert self.module is not None
        self._require_trusted_flags()
        self._code = code.generate(
            find_clang(self.settings.clang),
            self.module,
            self._instrumented.functions,
            cleaned(self.settings.flags),
            self._options(),
            self.settings.contract,
        )
        return self._code

    def describe(self, *, width: bool = True) -> str:
        """What the lowering is for, in a few words."""
        bits, contract = self.lowering.register_bits, self.settings.contract
        parts = [self.module.target if self.module else "records of a build"]
        if width and bits is not None:
            parts.append(f"{bits}-bit registers" if bits else "no vector registers")
        if contract is not None:
            parts.append(f"contraction {'on' if contract else 'off'}")
        return ", ".join([*parts, *(["row-major"] if self.layout == "row-major" else [])])

    def _require_trusted_flags(self) -> None:
        if self._refused:
            raise stored_flags.refusal(self._refused)

    def _other_widths(self) -> tuple[int, ...]:
        return WIDTHS if self.module else ()

    def _lowered(self) -> "MatrixSession":
        self.at_width(self.settings.vector_width or OWN_WIDTH)
        return self

    @property
    def _instrumented(self) -> InstrumentedModule:
        return _instrument(self.module) if self.module else InstrumentedModule("")

    def _options(self) -> list[str]:
        layout = self.settings.layout
        chosen = [f"-matrix-default-layout={layout}"] if layout else []
        return [*llvm_options(cleaned(self.settings.flags)), *chosen]

    def _run(self, bits: int) -> Lowering:
        if bits not in self._lowerings:
            assert self.module is not None
            if self.module.text is None:
                return Lowering(notes=[explanations.NOT_OPTIMISED])
            self._require_trusted_flags()
            clang, machine = find_clang(self.settings.clang), bits or self.module.machine
            self._lowerings[bits] = lower(
                clang, self._instrumented, machine, self._options(), contract=self.settings.contract
            )
        return self._lowerings[bits]


def _source_lines(source: Source, instrumented: InstrumentedModule) -> SourceLines:
    frames = (frame for site in instrumented.sites.values() for frame in site.frames)
    places: Iterable[Place] = (Place(*frame[:3]) for frame in frames if frame.file != IR_LISTING)
    texts = {source.name: source.text} if source.text else {}
    found = excerpts.around(places, [Path(source.name).parent, Path()], texts)
    return found | ({IR_LISTING: instrumented.listing} if instrumented.listing else {})


def _of_records(source: Source, settings: Settings) -> Saved:
    """Read a build's records. A target or a width must agree with the counts in them."""
    if settings.flags or settings.layout or settings.contract is not None:
        raise InsightError(
            f"{source.title} holds the records of one build, which flags, a layout and "
            "contraction cannot change. Give the source instead."
        )
    bits = settings.vector_width
    if settings.target and not bits:
        sample = Source("sample.c", "c", _ANY_EXPRESSION)
        bits = MatrixSession.run(sample, settings).lowering.register_bits
    if source.text is None:
        lowering, texts = read_build(record_files(Path(source.name)), bits)
    else:
        with process.scratch() as folder:
            (folder / "records").write_text(source.text, "utf-8", "replace")
            lowering, texts = read_build([folder / "records"], bits)
    return Saved(source, settings, None, texts, {OWN_WIDTH: lowering})


@derived
def _instrument(module: Module) -> InstrumentedModule:
    return InstrumentedModule(module.text or "")
