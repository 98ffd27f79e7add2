"""The blocks that a document is made of, as the JSON that the views receive.

js/generate_schema.py turns these types and those of `document.py` into js/views/schema.ts. They
are typed dictionaries, so a block costs no more to build and compare than plain data does.

A block's id is unique in its tab and stays the same from one build to the next, so that a patch
can leave out what has not changed. All text is shown literally. Only text inside a plotly figure
needs escaping (`figures.literal`).
"""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Cell: TypeAlias = str | int | float | bool | None
Format: TypeAlias = Literal[
    "text", "code", "id", "count", "bytes", "growth", "si", "seconds", "percent", "flag"
]
Tone: TypeAlias = Literal["info", "warning", "error", "empty", "quiet"]
Trend: TypeAlias = Literal["better", "worse", "same", "unknown"]
ControlType: TypeAlias = Literal["slider", "select", "segments", "text", "button"]


class Placing(TypedDict, total=False):
    """The options of every block. `span` is its width in twelfths.

    With `beside`, it is a detail of what is selected in that many blocks before it. It shows beside
    the one that has the selection, or directly below it in a narrow page. Details that follow each
    other share one column.
    """

    title: str
    caption: str
    span: int
    beside: int


class BlockBase(Placing):
    id: str


class HeadingBlock(BlockBase):
    kind: Literal["heading"]
    text: str
    detail: str


class NoteBlock(BlockBase):
    """A `button` follows the text, on its line."""

    kind: Literal["note"]
    text: str
    tone: Tone
    button: "Control | None"


class CodeBlock(BlockBase):
    """Text to paste elsewhere, with a button that copies it."""

    kind: Literal["code"]
    text: str


class DiffBlock(BlockBase):
    """The lines of a unified diff. Each starts with its mark: "+", "-", "@" or a space."""

    kind: Literal["diff"]
    lines: list[str]


class FactsBlock(BlockBase):
    """Each row is a label and a text."""

    kind: Literal["facts"]
    rows: list[tuple[str, str]]


class TileNote(TypedDict):
    """An explanation behind a figure, which shows on demand. `reason` may be empty."""

    claim: str
    reason: str


class Tile(TypedDict):
    """One large figure. A `value` of None cannot be known, and `exact` shows on hover.

    `part` is the figure's size and colour in a bar that the tiles of a block share.
    """

    label: str
    value: str | None
    exact: str
    detail: str
    notes: list[TileNote]
    part: tuple[float, str] | None


class CardBar(TypedDict):
    label: str
    text: str
    share: float
    colour: str


class CardBlock(BlockBase):
    """A question, its `answer` in a few words, and the controls that get the answer.

    While the task with the key `task` runs, its progress takes the place of the controls.
    """

    kind: Literal["card"]
    question: str
    answer: str
    trend: Trend
    text: str
    bars: list[CardBar]
    controls: list["Control"]
    task: str


class FoldBlock(BlockBase):
    """Blocks that show once the user unfolds them, or from the start if it is `open`."""

    kind: Literal["fold"]
    label: str
    open: bool
    blocks: list["Block"]


class TilesBlock(BlockBase):
    kind: Literal["tiles"]
    tiles: list[Tile]
    small: bool


class Step(TypedDict):
    label: str
    lines: list[str]
    detail: str


class StepsBlock(BlockBase):
    kind: Literal["steps"]
    steps: list[Step]


class SourceBlock(BlockBase):
    """Shows the excerpt of the selection's `origin_id`, under the label in its `source`."""

    kind: Literal["source"]


class SwitchBlock(BlockBase):
    """Shows the case that the selection's `facet` names, or `initial` while that is not set."""

    kind: Literal["switch"]
    facet: str
    cases: dict[str, list["Block"]]
    initial: str | None
    otherwise: list["Block"]


class Control(TypedDict):
    """An input that sends the edit `edit` with its `name` and value, or else sets a `facet`.

    A slider moves over `stops`, of which the first may be None. Each option is a value and a label.
    """

    type: ControlType
    label: str
    value: str | float | None
    stops: list[float | None]
    options: list[tuple[str, str]]
    placeholder: str
    edit: NotRequired[str]
    name: NotRequired[str]
    facet: NotRequired[str]


class ControlsBlock(BlockBase):
    kind: Literal["controls"]
    controls: list[Control]


class LayerShares(TypedDict):
    """How the rows of a table or of a bar chart divide among layers, for the filter by layer.

    Each entry is a row's index, a layer, and that layer's share of each of `keys`.
    """

    keys: list[str]
    entries: list[tuple[int, str, list[float | None]]]


class TableColumn(TypedDict):
    """With `words`, each value is an index into it. A column of numbers may hold some text.

    An absent value reads as `missing`. `bar` draws each value's share of the largest. `filter` is
    the facet that filters by this column, and `choose` is the one that a click on a row sets.
    With `total`, the sum of the rows that show stands under the table.
    """

    key: str
    label: str
    format: Format
    values: list[Cell]
    missing: str
    hidden: bool
    bar: bool
    total: NotRequired[bool]
    searched: NotRequired[bool]
    words: NotRequired[list[str]]
    filter: NotRequired[str]
    choose: NotRequired[str]


class Sort(TypedDict):
    key: str
    descending: bool


class TableBlock(BlockBase):
    """`rows` is how many show before the table scrolls. A click on a row `clears` these facets."""

    kind: Literal["table"]
    columns: list[TableColumn]
    sort: Sort | None
    rows: int
    empty: str
    clears: list[str]
    shares: LayerShares | None


class Figure(TypedDict):
    """A figure in plotly's own schema, which the tests validate."""

    data: list[Any]
    layout: dict[str, Any]


class Pointer(TypedDict):
    """A dot at these shares of the axes. It moves with no redraw of the figure."""

    x: float
    y: float
    tip: str
    colour: str


class ChartBlock(BlockBase):
    """A point's `customdata` indexes `choices`. Each entry of `legend` is a label and a colour.

    Stacked bars follow the filter by layer through `shares`, and a treemap through `cell_layers`.
    """

    kind: Literal["chart"]
    figure: Figure
    height: int
    choices: list[dict[str, str | None]]
    legend: list[tuple[str, str]]
    pointer: Pointer | None
    shares: LayerShares | None
    cell_layers: list[str] | None


class Stake(TypedDict):
    value: str
    label: str
    exact: str
    share: float


class FindingBlock(BlockBase):
    """`others` follows the source, as in "and 23 more". `places` show when the user opens it.

    `trial` has the results of "Try it", and `task` is the key of the task that makes them. The
    button reads `action`, if that is not empty. It closes a comparison that `is_open`.
    """

    kind: Literal["finding"]
    rule: str
    name: str
    stake: Stake
    what: str
    advice: str
    source: str | None
    origin_id: str | None
    others: str
    flags: list[str]
    places: list["Block"]
    task: str
    action: str
    is_open: bool
    trial: list["Block"]


class SideValue(TypedDict):
    """`share` is the value's share of the larger side, for the bar behind the text."""

    text: str
    exact: str
    share: float


class SidesRow(TypedDict):
    label: str
    a: SideValue
    b: SideValue
    change: str
    exact: str
    percent: str
    tone: Trend


class ChangeGroup(TypedDict):
    """Similar changes. `place`, `source` and `origin_id` are those of the first."""

    change: str
    effect: str
    a: list[str]
    b: list[str]
    place: str
    source: str | None
    origin_id: str | None


class SidesBlock(BlockBase):
    kind: Literal["sides"]
    heads: tuple[str, str]
    rows: list[SidesRow]
    groups: list[ChangeGroup]


class PropertyDetails(TypedDict, total=False):
    """`number` is the value in force, whether set or not. The blocks `below` show under the row.

    `gain` says what a better value would do to the model's time.
    """

    unit: str
    number: float | None
    placeholder: str
    assumed: bool
    stops: list[float]
    warning: str | None
    gain: str
    below: list["Block"]


class PropertyRow(PropertyDetails):
    """`text` is the value as it can be typed, or empty. `was` is the baseline's, if it differs."""

    key: str
    label: str
    text: str
    was: str | None
    removable: bool
    help: str


class PropertyGroup(TypedDict):
    """The name is empty where the editor has only a few rows."""

    name: str
    open: bool
    rows: list[PropertyRow]


class EditorBlock(BlockBase):
    """The device editor. It is `whole` if it lists every property, and then it takes new ones.

    A device is an ID and a title, an addable one a value and a label, and a file a format, a name
    and a text.
    """

    kind: Literal["editor"]
    devices: list[tuple[int, str]]
    chosen: int
    addable: list[tuple[str, str]]
    whole: bool
    undoable: bool
    edited: bool
    files: list[tuple[str, str, str]]
    groups: list[PropertyGroup]


class NodeRow(TypedDict):
    """`guides` has a box-drawing character for each level above. `at` is a line and a column."""

    level: int
    guides: str
    op: str
    operands: str
    type: str
    cost: list[int] | None
    mark: str
    at: tuple[int, int] | None


class Listing(TypedDict):
    """Each of `lines` is a number and a text."""

    label: str
    file: str | None
    numbered: bool
    at: tuple[int, int]
    lines: list[tuple[int, str]]


class ExpressionBlock(BlockBase):
    """A cost has a count for each of `kinds`, which are labels with colours.

    `more` counts the rows that there was no room for. `text` is the expression as LLVM prints it.
    """

    kind: Literal["expression"]
    notes: list[str]
    kinds: list[tuple[str, str]]
    rows: list[NodeRow]
    more: int
    totals: list[tuple[str, list[int] | None]]
    listing: Listing | None
    text: str


TimeBasis = Literal["measured", "code", "rough"]


class GraphBlock(BlockBase):
    """The commands of a call and the tensors that they read, each as a table's columns.

    `critical` has the ids along the critical path, which goes by time if all are `timed`.
    """

    kind: Literal["graph"]
    commands: list[TableColumn]
    edges: list[TableColumn]
    critical: list[int]
    timed: bool
    basis: TimeBasis
    layer_titles: dict[str, str]


class RooflinePoint(TypedDict):
    """A kernel's operations a byte and a second, under one sloped roof and one level roof."""

    intensity: float
    rate: float
    peak: float
    bandwidth: float
    peak_label: str
    bandwidth_label: str
    label: str


class KernelPage(TypedDict):
    """`row` is its row of the Kernels table. The first of its `commands` stands for them all.

    `limit` says what limits it. `code` has the facts of each back end, once code is generated.
    """

    id: str
    row: int
    symbol: str
    commands: list[int]
    stages: list[str]
    ops: str
    limit: str
    refused: bool
    time: list[tuple[str, str]]
    point: RooflinePoint | None
    code: list[list[tuple[str, str]]]


class KernelBlock(BlockBase):
    """Shows the page of the selection's `kernel`, or else that of its `command`.

    `graph` has the command's neighbours. In a report the views take those from the Graph view, and
    the pages from the Kernels view.
    """

    kind: Literal["kernel"]
    pages: list[KernelPage]
    graph: GraphBlock | None


class BreakdownRow(NodeRow):
    """Its `lines` are in the assembly, and its `op_lines` in the source. Both count from 0."""

    lines: list[int]
    op_lines: list[int]


class OpBreakdown(TypedDict):
    """`stage` is the kernel's source. Each of `times` is a line of the assembly and its count.

    Each of `loops` is its first line, its iterations and its instructions.
    """

    kernel: str
    command: int
    note: str
    kinds: list[tuple[str, str]]
    rows: list[BreakdownRow]
    total: list[int]
    stage: str | None
    assembly: str
    times: list[tuple[int, int]]
    loops: list[tuple[int, int, int]]
    spills: list[int]


class IrBlock(BlockBase):
    """The IR of the kernel whose page shows. Each of `texts` is a kernel's id, a stage, a text.

    The views ask for a missing breakdown by themselves, once for each value of `due`.
    """

    kind: Literal["ir"]
    texts: list[tuple[str, str, str]]
    breakdowns: list[OpBreakdown]
    due: str | None


Block: TypeAlias = (
    CardBlock
    | ChartBlock
    | CodeBlock
    | ControlsBlock
    | DiffBlock
    | EditorBlock
    | ExpressionBlock
    | FactsBlock
    | FindingBlock
    | FoldBlock
    | GraphBlock
    | HeadingBlock
    | IrBlock
    | KernelBlock
    | NoteBlock
    | SidesBlock
    | SourceBlock
    | StepsBlock
    | SwitchBlock
    | TableBlock
    | TilesBlock
)
