"""What a database knows of one machine, as candidates for one model."""

from collections.abc import Collection, Iterable, Sequence

from iree_insight.experiment import catalogue
from iree_insight.experiment.catalogue import Suggestion
from iree_insight.experiment.record import Record
from iree_insight.experiment.workload import Workload
from iree_insight.model.candidate import Candidate
from iree_insight.model.invocation import Invocation
from iree_insight.model.tiling import tiling_of
from iree_insight.tuning import proposals
from iree_insight.tuning.database import Database, Entry, Setting, Subject
from iree_insight.tuning.proposals import Steps
from iree_insight.tuning.subjects import model_subject, subject_of, uses_of
from iree_insight.units import plural

_AND = " + "


class Memory:
    """`entries` are the records of this model that were used or made."""

    def __init__(
        self, database: Database, setting: Setting, base: Invocation, calls: Sequence[Workload]
    ) -> None:
        self._database, self._setting, self._base, self._calls = database, setting, base, calls
        self._subject = model_subject(base.program, calls)
        self.entries: dict[Subject, Entry] = {}

    def find(self, subject: Subject) -> Entry | None:
        return self._database.find(subject, self._setting)

    def note(
        self,
        label: str,
        subject: Subject,
        choice: str,
        seconds: float | None = None,
        tried: Iterable[str] = (),
    ) -> None:
        entry = self._database.note(label, subject, self._setting, choice, seconds, tried)
        self.entries[subject] = entry

    def expected_best(self) -> Steps:
        """The recipe that won for this model before, or else our own kernels where they apply.

        Which layers the model has is known only once it is compiled, so this offers them all.
        """
        program = self._base.program
        steps = proposals.linked(program)
        if entry := self.find(self._subject):
            known = {one.candidate.label: one for one in proposals.everything(program)}
            names = [*filter(None, entry.choice.split(_AND))]
            steps = tuple(known[name] for name in names) if known.keys() >= {*names} else steps
        if catalogue.LINKED_KERNELS not in steps:
            return steps
        dims = {size for call in self._calls for size in call.invocation.binding.dims.values()}
        layers = [
            one for one in self._database.entries(self._setting) if one.subject.kind == "layer"
        ]
        layers.sort(key=lambda one: len(dims.intersection(n for s in one.subject.sizes for n in s)))
        return (*steps, *proposals.implementations({e.subject.structure: e.choice for e in layers}))

    def tiles_for(self, record: Record) -> Steps:
        """Those that won for IREE's kernels in this compile."""
        tilings = {
            kernel.executable: tiling.text
            for kernel, uses in uses_of(record.analysed, self._calls).items()
            if not kernel.layer_key
            and (entry := self.find(subject_of(kernel, uses)))
            and (tiling := tiling_of(entry.choice))
        }
        idea = f"recorded tiles for {plural(len(tilings), 'kernel')}"
        step = Suggestion(idea, Candidate(tilings=tuple(sorted(tilings.items()))))
        return (step,) if tilings else ()

    def note_result(self, steps: Steps, best: Record, *, was_searched: bool) -> None:
        """A model that was only rebuilt gets no recipe that it did not have."""
        tilings = dict(best.candidate.tilings)
        for kernel, uses in uses_of(best.analysed, self._calls).items():
            if kernel.executable in tilings:
                self.note(kernel.symbol, subject_of(kernel, uses), tilings[kernel.executable])
        if was_searched or self.find(self._subject):
            names = _AND.join(filter(None, (step.candidate.label for step in steps)))
            self.note("whole model", self._subject, names, best.profiled.seconds)

    def keep_layers(self, keys: Collection[str]) -> None:
        """Counts these layers' records among the `entries`, though they were left to IREE."""
        for entry in self._database.entries(self._setting):
            if entry.subject.kind == "layer" and entry.subject.structure in keys:
                self.entries.setdefault(entry.subject, entry)

    def save(self) -> None:
        self._database.save()
