// Generated from iree_insight/ui/core by "make bundle". Do not edit.

export type Cell = string | number | boolean | null;

export type Format = "text" | "code" | "id" | "count" | "bytes" | "growth" | "si" | "seconds" | "percent" | "flag";

export type Tone = "info" | "warning" | "error" | "empty" | "quiet";

export type Trend = "better" | "worse" | "same" | "unknown";

export type ControlType = "slider" | "select" | "segments" | "text" | "button";

export type Block = CardBlock | ChartBlock | CodeBlock | ControlsBlock | DiffBlock | EditorBlock | ExpressionBlock | FactsBlock | FindingBlock | FoldBlock | GraphBlock | HeadingBlock | IrBlock | KernelBlock | NoteBlock | SidesBlock | SourceBlock | StepsBlock | SwitchBlock | TableBlock | TilesBlock;

/** The options of every block. `span` is its width in twelfths.

With `beside`, it is a detail of what is selected in that many blocks before it. It shows beside
the one that has the selection, or directly below it in a narrow page. Details that follow each
other share one column. */
export interface Placing {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
}

export interface BlockBase {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
}

export interface HeadingBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "heading";
  text: string;
  detail: string;
}

/** A `button` follows the text, on its line. */
export interface NoteBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "note";
  text: string;
  tone: Tone;
  button: Control | null;
}

/** Text to paste elsewhere, with a button that copies it. */
export interface CodeBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "code";
  text: string;
}

/** The lines of a unified diff. Each starts with its mark: "+", "-", "@" or a space. */
export interface DiffBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "diff";
  lines: Array<string>;
}

/** Each row is a label and a text. */
export interface FactsBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "facts";
  rows: Array<[string, string]>;
}

/** An explanation behind a figure, which shows on demand. `reason` may be empty. */
export interface TileNote {
  claim: string;
  reason: string;
}

/** One large figure. A `value` of None cannot be known, and `exact` shows on hover.

`part` is the figure's size and colour in a bar that the tiles of a block share. */
export interface Tile {
  label: string;
  value: string | null;
  exact: string;
  detail: string;
  notes: Array<TileNote>;
  part: [number, string] | null;
}

export interface CardBar {
  label: string;
  text: string;
  share: number;
  colour: string;
}

/** A question, its `answer` in a few words, and the controls that get the answer.

While the task with the key `task` runs, its progress takes the place of the controls. */
export interface CardBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "card";
  question: string;
  answer: string;
  trend: Trend;
  text: string;
  bars: Array<CardBar>;
  controls: Array<Control>;
  task: string;
}

/** Blocks that show once the user unfolds them, or from the start if it is `open`. */
export interface FoldBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "fold";
  label: string;
  open: boolean;
  blocks: Array<Block>;
}

export interface TilesBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "tiles";
  tiles: Array<Tile>;
  small: boolean;
}

export interface Step {
  label: string;
  lines: Array<string>;
  detail: string;
}

export interface StepsBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "steps";
  steps: Array<Step>;
}

/** Shows the excerpt of the selection's `origin_id`, under the label in its `source`. */
export interface SourceBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "source";
}

/** Shows the case that the selection's `facet` names, or `initial` while that is not set. */
export interface SwitchBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "switch";
  facet: string;
  cases: Record<string, Array<Block>>;
  initial: string | null;
  otherwise: Array<Block>;
}

/** An input that sends the edit `edit` with its `name` and value, or else sets a `facet`.

A slider moves over `stops`, of which the first may be None. Each option is a value and a label. */
export interface Control {
  type: ControlType;
  label: string;
  value: string | number | null;
  stops: Array<number | null>;
  options: Array<[string, string]>;
  placeholder: string;
  edit?: string;
  name?: string;
  facet?: string;
}

export interface ControlsBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "controls";
  controls: Array<Control>;
}

/** How the rows of a table or of a bar chart divide among layers, for the filter by layer.

Each entry is a row's index, a layer, and that layer's share of each of `keys`. */
export interface LayerShares {
  keys: Array<string>;
  entries: Array<[number, string, Array<number | null>]>;
}

/** With `words`, each value is an index into it. A column of numbers may hold some text.

An absent value reads as `missing`. `bar` draws each value's share of the largest. `filter` is
the facet that filters by this column, and `choose` is the one that a click on a row sets.
With `total`, the sum of the rows that show stands under the table. */
export interface TableColumn {
  key: string;
  label: string;
  format: Format;
  values: Array<Cell>;
  missing: string;
  hidden: boolean;
  bar: boolean;
  total?: boolean;
  searched?: boolean;
  words?: Array<string>;
  filter?: string;
  choose?: string;
}

export interface Sort {
  key: string;
  descending: boolean;
}

/** `rows` is how many show before the table scrolls. A click on a row `clears` these facets. */
export interface TableBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "table";
  columns: Array<TableColumn>;
  sort: Sort | null;
  rows: number;
  empty: string;
  clears: Array<string>;
  shares: LayerShares | null;
}

/** A figure in plotly's own schema, which the tests validate. */
export interface Figure {
  data: Array<unknown>;
  layout: Record<string, unknown>;
}

/** A dot at these shares of the axes. It moves with no redraw of the figure. */
export interface Pointer {
  x: number;
  y: number;
  tip: string;
  colour: string;
}

/** A point's `customdata` indexes `choices`. Each entry of `legend` is a label and a colour.

Stacked bars follow the filter by layer through `shares`, and a treemap through `cell_layers`. */
export interface ChartBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "chart";
  figure: Figure;
  height: number;
  choices: Array<Record<string, string | null>>;
  legend: Array<[string, string]>;
  pointer: Pointer | null;
  shares: LayerShares | null;
  cell_layers: Array<string> | null;
}

export interface Stake {
  value: string;
  label: string;
  exact: string;
  share: number;
}

/** `others` follows the source, as in "and 23 more". `places` show when the user opens it.

`trial` has the results of "Try it", and `task` is the key of the task that makes them. The
button reads `action`, if that is not empty. It closes a comparison that `is_open`. */
export interface FindingBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "finding";
  rule: string;
  name: string;
  stake: Stake;
  what: string;
  advice: string;
  source: string | null;
  origin_id: string | null;
  others: string;
  flags: Array<string>;
  places: Array<Block>;
  task: string;
  action: string;
  is_open: boolean;
  trial: Array<Block>;
}

/** `share` is the value's share of the larger side, for the bar behind the text. */
export interface SideValue {
  text: string;
  exact: string;
  share: number;
}

export interface SidesRow {
  label: string;
  a: SideValue;
  b: SideValue;
  change: string;
  exact: string;
  percent: string;
  tone: Trend;
}

/** Similar changes. `place`, `source` and `origin_id` are those of the first. */
export interface ChangeGroup {
  change: string;
  effect: string;
  a: Array<string>;
  b: Array<string>;
  place: string;
  source: string | null;
  origin_id: string | null;
}

export interface SidesBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "sides";
  heads: [string, string];
  rows: Array<SidesRow>;
  groups: Array<ChangeGroup>;
}

/** `number` is the value in force, whether set or not. The blocks `below` show under the row.

`gain` says what a better value would do to the model's time. */
export interface PropertyDetails {
  unit?: string;
  number?: number | null;
  placeholder?: string;
  assumed?: boolean;
  stops?: Array<number>;
  warning?: string | null;
  gain?: string;
  below?: Array<Block>;
}

/** `text` is the value as it can be typed, or empty. `was` is the baseline's, if it differs. */
export interface PropertyRow {
  unit?: string;
  number?: number | null;
  placeholder?: string;
  assumed?: boolean;
  stops?: Array<number>;
  warning?: string | null;
  gain?: string;
  below?: Array<Block>;
  key: string;
  label: string;
  text: string;
  was: string | null;
  removable: boolean;
  help: string;
}

/** The name is empty where the editor has only a few rows. */
export interface PropertyGroup {
  name: string;
  open: boolean;
  rows: Array<PropertyRow>;
}

/** The device editor. It is `whole` if it lists every property, and then it takes new ones.

A device is an ID and a title, an addable one a value and a label, and a file a format, a name
and a text. */
export interface EditorBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "editor";
  devices: Array<[number, string]>;
  chosen: number;
  addable: Array<[string, string]>;
  whole: boolean;
  undoable: boolean;
  edited: boolean;
  files: Array<[string, string, string]>;
  groups: Array<PropertyGroup>;
}

/** `guides` has a box-drawing character for each level above. `at` is a line and a column. */
export interface NodeRow {
  level: number;
  guides: string;
  op: string;
  operands: string;
  type: string;
  cost: Array<number> | null;
  mark: string;
  at: [number, number] | null;
}

/** Each of `lines` is a number and a text. */
export interface Listing {
  label: string;
  file: string | null;
  numbered: boolean;
  at: [number, number];
  lines: Array<[number, string]>;
}

/** A cost has a count for each of `kinds`, which are labels with colours.

`more` counts the rows that there was no room for. `text` is the expression as LLVM prints it. */
export interface ExpressionBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "expression";
  notes: Array<string>;
  kinds: Array<[string, string]>;
  rows: Array<NodeRow>;
  more: number;
  totals: Array<[string, Array<number> | null]>;
  listing: Listing | null;
  text: string;
}

/** The commands of a call and the tensors that they read, each as a table's columns.

`critical` has the ids along the critical path, which goes by time if all are `timed`. */
export interface GraphBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "graph";
  commands: Array<TableColumn>;
  edges: Array<TableColumn>;
  critical: Array<number>;
  timed: boolean;
  basis: "measured" | "code" | "rough";
  layer_titles: Record<string, string>;
}

/** A kernel's operations a byte and a second, under one sloped roof and one level roof. */
export interface RooflinePoint {
  intensity: number;
  rate: number;
  peak: number;
  bandwidth: number;
  peak_label: string;
  bandwidth_label: string;
  label: string;
}

/** `row` is its row of the Kernels table. The first of its `commands` stands for them all.

`limit` says what limits it. `code` has the facts of each back end, once code is generated. */
export interface KernelPage {
  id: string;
  row: number;
  symbol: string;
  commands: Array<number>;
  stages: Array<string>;
  ops: string;
  limit: string;
  refused: boolean;
  time: Array<[string, string]>;
  point: RooflinePoint | null;
  code: Array<Array<[string, string]>>;
}

/** Shows the page of the selection's `kernel`, or else that of its `command`.

`graph` has the command's neighbours. In a report the views take those from the Graph view, and
the pages from the Kernels view. */
export interface KernelBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "kernel";
  pages: Array<KernelPage>;
  graph: GraphBlock | null;
}

/** Its `lines` are in the assembly, and its `op_lines` in the source. Both count from 0. */
export interface BreakdownRow {
  level: number;
  guides: string;
  op: string;
  operands: string;
  type: string;
  cost: Array<number> | null;
  mark: string;
  at: [number, number] | null;
  lines: Array<number>;
  op_lines: Array<number>;
}

/** `stage` is the kernel's source. Each of `times` is a line of the assembly and its count.

Each of `loops` is its first line, its iterations and its instructions. */
export interface OpBreakdown {
  kernel: string;
  command: number;
  note: string;
  kinds: Array<[string, string]>;
  rows: Array<BreakdownRow>;
  total: Array<number>;
  stage: string | null;
  assembly: string;
  times: Array<[number, number]>;
  loops: Array<[number, number, number]>;
  spills: Array<number>;
}

/** The IR of the kernel whose page shows. Each of `texts` is a kernel's id, a stage, a text.

The views ask for a missing breakdown by themselves, once for each value of `due`. */
export interface IrBlock {
  title?: string;
  caption?: string;
  span?: number;
  beside?: number;
  id: string;
  kind: "ir";
  texts: Array<[string, string, string]>;
  breakdowns: Array<OpBreakdown>;
  due: string | null;
}

/** `text` holds indexes into `Excerpts.lines`, since neighbouring excerpts share most lines. */
export interface PackedExcerpt {
  file: string | null;
  line: number | null;
  first_line: number;
  text: Array<number>;
}

/** `sources` has an excerpt for each origin's id. */
export interface Excerpts {
  lines: Array<string>;
  sources: Record<string, PackedExcerpt>;
}

/** `reproducer` is a file's name and its text. */
export interface ShownBlocker {
  title: string;
  message: string;
  details: string;
  reproducer?: [string, string];
}

export interface ShownTriage {
  summary: string;
  blockers: Array<ShownBlocker>;
}

/** `edit` and `name` are those of the edit that was refused, if one was.

A compile that has failed `can_triage`. The edit `triage` sends it again, with the result. */
export interface Failure {
  message: string;
  log: string;
  edit?: string;
  name?: string;
  can_triage?: boolean;
  triage?: ShownTriage;
}

/** `key` names it in a `cancel` edit. `dimmed` has the ids of the blocks that it will change.

`share` is how much of it is done, if that is known. If it `keeps_result`, a cancel is a stop. */
export interface RunningTask {
  key: string;
  label: string;
  activity: string;
  dimmed: Array<string>;
  share?: number;
  keeps_result?: boolean;
}

/** `views` has the id and the name of each of its parts, if it has several. */
export interface Tab {
  id: string;
  label: string;
  views: Array<[string, string]>;
}

/** A whole dashboard. It is `live` if a handler is there to answer edits.

`parts` has the blocks of the header and of each tab. `stale` names the tabs that an edit has
outdated, which are rebuilt when they are opened. `facets` labels those that filter tables.
`ui` has what the views keep for themselves, such as the open tab and each table's sort. */
export interface Doc {
  version: number;
  revision: number;
  live: boolean;
  tabs: Array<Tab>;
  parts: Record<string, Array<Block>>;
  stale: Array<string>;
  tasks: Array<RunningTask>;
  selection: Record<string, string>;
  ui: Record<string, unknown>;
  facets: Record<string, string>;
  excerpts: Excerpts;
}

/** The part of a patch that answers one edit, whose id is `ack`.

`document` replaces everything, for a view that missed a patch. `excerpts` has the selected
source, for which the document may have had no room. `file` is the name and the text of an
export, and `python` has the lines that rebuild the dashboard. */
export interface Answer {
  ack?: string;
  document?: Doc;
  selection?: Record<string, string>;
  excerpts?: Excerpts;
  error?: Failure;
  file?: [string, string];
  python?: string;
}

/** The step from revision `base` to `revision`. A block that has not changed is only its id. */
export interface Patch {
  ack?: string;
  document?: Doc;
  selection?: Record<string, string>;
  excerpts?: Excerpts;
  error?: Failure;
  file?: [string, string];
  python?: string;
  base: number;
  revision: number;
  parts: Record<string, Array<CardBlock | ChartBlock | CodeBlock | ControlsBlock | DiffBlock | EditorBlock | ExpressionBlock | FactsBlock | FindingBlock | FoldBlock | GraphBlock | HeadingBlock | IrBlock | KernelBlock | NoteBlock | SidesBlock | SourceBlock | StepsBlock | SwitchBlock | TableBlock | TilesBlock | string>>;
  stale: Array<string>;
  tasks: Array<RunningTask>;
}
