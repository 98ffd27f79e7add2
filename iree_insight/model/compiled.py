"""One compile of a model: its `Program`, how to compile it again, and what was added to it."""

import operator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import SupportsIndex, TypeVar

import msgspec

from iree_insight.errors import InsightError
from iree_insight.files import PathLike
from iree_insight.model.attachments import AttachmentKind, Attachments
from iree_insight.model.compile import compile_program
from iree_insight.model.measurement import MeasurementLog
from iree_insight.model.recipe import Recipe
from iree_insight.model.trial import TrialLog
from iree_insight.program.schema import Command, Kernel, Program
from iree_insight.toolchain import cache, compilers
from iree_insight.toolchain.flag_paths import named_files, named_folders
from iree_insight.toolchain.request import Request

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class CompiledModel:
    """`attachments`, `measurements` and `trials` only grow, and every invocation sees them."""

    program: Program
    recipe: Recipe
    attachments: Attachments = field(default_factory=Attachments)
    measurements: MeasurementLog = field(default_factory=MeasurementLog)
    trials: TrialLog = field(default_factory=TrialLog)

    @classmethod
    def compile(cls, recipe: Recipe) -> "CompiledModel":
        return cls(compile_program(recipe.request()), recipe)

    def recompile(self, recipe: Recipe) -> "CompiledModel":
        """The same source under a changed recipe. This compiles only if the flags differ."""
        made = self.program.provenance
        if (recipe.request().flags, recipe.source.rewrites) == (made.flags, made.rewrites):
            return replace(self, recipe=recipe)
        recipe.require_source(made.sha256)
        self._require_files(recipe.request().flags)
        # A tuned configuration is for one executable, which other flags would not form again.
        source = msgspec.structs.replace(recipe.source, tilings={})
        return CompiledModel.compile(replace(recipe, source=source))

    def given_its_compiler(self, compiler: PathLike) -> "CompiledModel":
        """A saved compile, with the compiler that may now go on with it."""
        if (named := self.recipe.source.compiler) and named.refused:
            return self
        recipe = self.recipe.with_compiler(compiler)
        made_by = self.program.provenance.versions.get(compilers.DISTRIBUTION)
        found = compilers.version_of(recipe.source.compiler)
        if made_by not in (found, "unknown"):
            raise InsightError(
                f"{self.title} was compiled by IREE {made_by}, and {compiler} is {found}. To use "
                "it, analyse the model again."
            )
        return replace(self, recipe=recipe)

    @property
    def title(self) -> str:
        return self.program.provenance.name

    @property
    def functions(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.program.entries)

    def command(self, command_id: int) -> Command:
        """The command with an id that the user gave."""
        commands = self.program.commands
        whole = isinstance(command_id, SupportsIndex) and not isinstance(command_id, bool)
        if whole and (index := operator.index(command_id)) in range(len(commands)):
            return commands[index]
        choices = f"The ids are 0 to {len(commands) - 1}." if commands else "It has none."
        raise InsightError(f"{self.title} has no command {command_id!r:.80}. {choices}")

    def kernel_of(self, command_id: int) -> Kernel:
        command = self.command(command_id)
        if command.kernel is None:
            raise InsightError(f"Command {command_id} is a {command.command}, which has no kernel.")
        return self.program.kernels[command.kernel]

    def request(self) -> Request:
        """This very compile, for a job that needs more of it than the `Program` holds."""
        made = self.program.provenance
        self.recipe.require_source(made.sha256)
        self._require_files(made.flags)
        self._require_release()
        return msgspec.structs.replace(self.recipe.source, flags=made.flags)

    def _require_release(self) -> None:
        """Another release forms other kernels, which would be taken for this compile's."""
        source = self.recipe.source
        made_by = self.program.provenance.versions.get(compilers.DISTRIBUTION)
        if not source.is_foreign and made_by != (found := compilers.version_of(None)):
            raise InsightError(
                f"{self.title} was compiled by IREE {made_by}, and the installed one is {found}. "
                "Give that release's iree-compile to `load` as its compiler, or analyse the model "
                "again."
            )

    def _require_other_programs(self) -> None:
        for one in self.recipe.source.others:
            if one.content is not None:
                continue
            if (found := one.digest()) != self.program.provenance.others[one.function].digest:
                fault = "has changed since it was analysed" if found else "is gone"
                raise InsightError(
                    f"This needs {one.path or one.name}, which "
                    f"{fault if one.path else 'was not saved as a file'}. Analyse the model again."
                )

    def _require_files(self, flags: tuple[str, ...]) -> None:
        """Raises unless the data files, and the files that these flags name, are as they were."""
        made = self.program.provenance
        self._require_other_programs()
        files = {str(path): path for path in named_files(flags)}
        files |= {name: self.recipe.source.folder / name for name in made.data_files}
        before = named_folders(made.flags)
        for folder in named_folders(flags).keys() & before.keys():
            if added := [file for file in before[folder] if str(file) not in made.digests]:
                raise InsightError(
                    f"{added[0]} is new since {self.title} was analysed. Analyse the model again."
                )
            known = (name for name in made.digests if name not in made.data_files)
            files |= {name: Path(name) for name in known if Path(name).is_relative_to(folder)}
        for name, path in files.items():
            if name in made.digests and (found := cache.file_digest(path)) != made.digests[name]:
                fault = "has changed since it was analysed" if found else "is gone"
                raise InsightError(f"This needs {path}, which {fault}. Analyse the model again.")

    def attachment(self, kind: AttachmentKind[T], argument: object = None) -> T:
        """The attachment's value, which is made now if it is not at hand."""
        return self.attachments.get(kind, argument, lambda: kind.make(self, argument))
