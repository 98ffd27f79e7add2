/** The commands and tensors of a graph block, and the part of them that is drawn. No DOM here. */
import { cell } from "../blocks/rows";
import type { GraphBlock, TableColumn } from "../schema";

export type Metric = "seconds" | "error" | "total_bytes" | "total_flops";

export interface Command extends Record<Metric, number | null> {
  command_id: number;
  kind: string;
  symbol: string | null;
  layer: string | null;
  nodes: string | null;
  ops: string | null;
  source: string | null;
  origin_id: string | null;
  executions: number | null;
}

export interface Tensor {
  producer: number | null;
  consumer: number;
  kind: string | null;
  name: string | null;
  type: string | null;
  bytes: number | null;
}

/** `critical` gives each command's place on the critical path. */
export interface Dataflow {
  commands: Map<number, Command>;
  tensors: Tensor[];
  critical: Map<number, number>;
}

/** One box: a command, a folded layer, or an input. `parents` are the open layers around it. */
export interface Unit {
  key: string;
  role: "command" | "layer" | "argument" | "variable";
  name: string;
  parents: string[];
  commands: Command[];
  links: Link[];
}

export interface Link {
  from: Unit;
  to: Unit;
  tensors: Tensor[];
  critical: boolean;
}

export interface Folded {
  units: Unit[];
  unitOf: Map<number, Unit>;
}

function records<T>(columns: TableColumn[]): T[] {
  return (columns[0]?.values ?? []).map((_, row) => {
    const record: Record<string, unknown> = {};
    for (const column of columns) record[column.key] = cell(column, row);
    return record as T;
  });
}

export function read(block: GraphBlock): Dataflow {
  return {
    commands: new Map(records<Command>(block.commands).map((one) => [one.command_id, one])),
    tensors: records<Tensor>(block.edges),
    critical: new Map(block.critical.map((id, place) => [id, place])),
  };
}

/** For each layer, the layers around it that can fold, outermost first, and itself if it can. */
export function foldable({ commands }: Dataflow): Map<string | null, string[]> {
  const prefixes = new Map<string | null, string[]>();
  const sizes = new Map<string, number>();
  for (const { layer } of commands.values()) {
    const paths =
      prefixes.get(layer) ??
      (layer?.split("/") ?? []).map((_, at, parts) => parts.slice(0, at + 1).join("/"));
    prefixes.set(layer, paths);
    for (const path of paths) sizes.set(path, (sizes.get(path) ?? 0) + 1);
  }
  // A fold is of no use around one command, around one other fold, or around everything.
  const isUseful = (path: string, at: number, paths: string[]) => {
    const size = sizes.get(path) ?? 0;
    return size > 1 && size < commands.size && size !== sizes.get(paths[at + 1] ?? "");
  };
  return new Map([...prefixes].map(([layer, paths]) => [layer, paths.filter(isUseful)]));
}

/** Each command goes into the outermost of its layers that is not open. */
export function fold(
  flow: Dataflow,
  layersOf: (command: Command) => string[],
  open: Set<string>,
): Folded {
  const units = new Map<string, Unit>();
  function unit(role: Unit["role"], name: string, parents: string[] = []): Unit {
    const key = `${role}:${name}`;
    const found = units.get(key) ?? { key, role, name, parents, commands: [], links: [] };
    units.set(key, found);
    return found;
  }
  const unitOf = new Map<number, Unit>();
  for (const [id, command] of flow.commands) {
    const layers = layersOf(command);
    const at = layers.findIndex((layer) => !open.has(layer));
    const home =
      at < 0
        ? unit("command", String(id), layers)
        : unit("layer", layers[at] as string, layers.slice(0, at));
    home.commands.push(command);
    unitOf.set(id, home);
  }
  const links = new Map<string, Link>();
  for (const tensor of flow.tensors) {
    const { producer, consumer, kind, name } = tensor;
    const isInput = kind === "argument" || kind === "variable";
    const from = isInput ? unit(kind, name ?? kind) : unitOf.get(producer ?? -1);
    const to = unitOf.get(consumer);
    if (!from || !to || (from === to && to.role === "layer")) continue;
    const key = `${from.key}\n${to.key}`;
    let link = links.get(key);
    if (!link) {
      link = { from, to, tensors: [], critical: false };
      links.set(key, link);
      from.links.push(link);
      if (to !== from) to.links.push(link);
    }
    link.tensors.push(tensor);
    const place = flow.critical.get(producer ?? -1);
    link.critical ||= place !== undefined && flow.critical.get(consumer) === place + 1;
  }
  return { units: [...units.values()], unitOf };
}

export const across = (link: Link, unit: Unit) => (link.from === unit ? link.to : link.from);

/** Of a unit that feeds very many, only so many neighbours are taken, unless it is the centre. */
const HUB = 8;

/** The units nearest to `centre`, in program order. */
export function around({ units }: Folded, centre: Unit, most: number, hops: number): Unit[] {
  // The distance is negative upstream. A bounded walk keeps its direction.
  const distance = new Map([[centre, 0]]);
  for (const [unit, steps] of distance) {
    if (Math.abs(steps) >= hops) continue;
    const sign = (link: Link) => (link.from === unit ? 1 : -1);
    const onward = unit.links.filter((link) => hops === Infinity || sign(link) * steps >= 0);
    for (const link of onward.slice(0, steps ? HUB : most / 2)) {
      const other = across(link, unit);
      if (distance.size < most && !distance.has(other)) distance.set(other, steps + sign(link));
    }
  }
  // With no bound on the distance, what is not connected to the centre shows too, if it fits.
  for (const unit of hops === Infinity ? units : []) {
    if (distance.size < most) distance.set(unit, hops);
  }
  return units.filter((unit) => distance.has(unit));
}

/** The sum, which is unknown if any part is. */
export function total(values: (number | null)[]): number | null {
  return values.includes(null) ? null : (values as number[]).reduce((a, b) => a + b, 0);
}

/** The ends of its nodes' names, the first with its own layer, or else its kind. */
export function title({ nodes, kind }: Command): string {
  const names = nodes?.split(", ").map((name, at) =>
    name
      .split("/")
      .filter(Boolean)
      .slice(at ? -1 : -2)
      .join("/"),
  );
  return names?.join(", ") ?? kind;
}

export function search({ commands }: Dataflow, text: string): Command[] {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return [];
  const byId = commands.get(Number(text.trim().replace(/^#/, "")));
  if (byId) return [byId];
  return [...commands.values()].filter(({ nodes, symbol, ops, layer, kind }) => {
    const all = [nodes, symbol, ops, layer, kind].join(" ").toLowerCase();
    return words.every((word) => all.includes(word));
  });
}
