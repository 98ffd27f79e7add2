/** The component for each kind of block. A new kind is a file beside this one, and a row here. */
import { Card } from "./card";
import { Chart } from "./chart";
import { Code } from "./code";
import { Controls } from "./controls";
import { Diff } from "./diff";
import { Editor } from "./editor";
import { Expression } from "./expression";
import { Finding } from "./finding";
import { Fold } from "./fold";
import { Graph } from "./graph";
import { Ir } from "./ir";
import { Kernel } from "./kernel";
import { type KindTable, Switch } from "./list";
import { Sides } from "./sides";
import { Source } from "./source";
import { Steps } from "./steps";
import { Table } from "./table";
import { Facts, Heading, Note } from "./text";
import { Tiles } from "./tiles";

export const KINDS: KindTable = {
  card: Card,
  chart: Chart,
  code: Code,
  controls: Controls,
  diff: Diff,
  editor: Editor,
  expression: Expression,
  facts: Facts,
  finding: Finding,
  fold: Fold,
  graph: Graph,
  ir: Ir,
  kernel: Kernel,
  sides: Sides,
  steps: Steps,
  heading: Heading,
  note: Note,
  source: Source,
  switch: Switch,
  table: Table,
  tiles: Tiles,
};
