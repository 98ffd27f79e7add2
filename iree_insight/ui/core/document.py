"""What a handler sends to the views: a whole document, and the patches that follow it."""

from typing import Any, NotRequired, TypedDict

from iree_insight.ui.core.schema import Block


class PackedExcerpt(TypedDict):
    """`text` holds indexes into `Excerpts.lines`, since neighbouring excerpts share most lines."""

    file: str | None
    line: int | None
    first_line: int
    text: list[int]


class Excerpts(TypedDict):
    """`sources` has an excerpt for each origin's id."""

    lines: list[str]
    sources: dict[str, PackedExcerpt]


class ShownBlocker(TypedDict):
    """`reproducer` is a file's name and its text."""

    title: str
    message: str
    details: str
    reproducer: NotRequired[tuple[str, str]]


class ShownTriage(TypedDict):
    summary: str
    blockers: list[ShownBlocker]


class Failure(TypedDict):
    """`edit` and `name` are those of the edit that was refused, if one was.

    A compile that has failed `can_triage`. The edit `triage` sends it again, with the result.
    """

    message: str
    log: str
    edit: NotRequired[str]
    name: NotRequired[str]
    can_triage: NotRequired[bool]
    triage: NotRequired[ShownTriage]


class RunningTask(TypedDict):
    """`key` names it in a `cancel` edit. `dimmed` has the ids of the blocks that it will change.

    `share` is how much of it is done, if that is known. If it `keeps_result`, a cancel is a stop.
    """

    key: str
    label: str
    activity: str
    dimmed: list[str]
    share: NotRequired[float]
    keeps_result: NotRequired[bool]


class Tab(TypedDict):
    """`views` has the id and the name of each of its parts, if it has several."""

    id: str
    label: str
    views: list[tuple[str, str]]


class Doc(TypedDict):
    """A whole dashboard. It is `live` if a handler is there to answer edits.

    `parts` has the blocks of the header and of each tab. `stale` names the tabs that an edit has
    outdated, which are rebuilt when they are opened. `facets` labels those that filter tables.
    `ui` has what the views keep for themselves, such as the open tab and each table's sort.
    """

    version: int
    revision: int
    live: bool
    tabs: list[Tab]
    parts: dict[str, list[Block]]
    stale: list[str]
    tasks: list[RunningTask]
    selection: dict[str, str]
    ui: dict[str, Any]
    facets: dict[str, str]
    excerpts: Excerpts


class Answer(TypedDict, total=False):
    """The part of a patch that answers one edit, whose id is `ack`.

    `document` replaces everything, for a view that missed a patch. `excerpts` has the selected
    source, for which the document may have had no room. `file` is the name and the text of an
    export, and `python` has the lines that rebuild the dashboard.
    """

    ack: str
    document: Doc
    selection: dict[str, str]
    excerpts: Excerpts
    error: Failure
    file: tuple[str, str]
    python: str


class Patch(Answer):
    """The step from revision `base` to `revision`. A block that has not changed is only its id."""

    base: int
    revision: int
    parts: dict[str, list[Block | str]]
    stale: list[str]
    tasks: list[RunningTask]
