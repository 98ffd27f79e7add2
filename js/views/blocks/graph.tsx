/** The dataflow graph. However large the program, only a bounded part of it is laid out. */
import { useMemo } from "preact/hooks";
import type { Props } from "../context";
import type { Selection } from "../document";
import { lookup } from "../document";
import { show } from "../format";
import { Canvas, type Look } from "../graph/canvas";
import { Inspector } from "../graph/inspector";
import { draw } from "../graph/layout";
import type { Command, Dataflow, Metric, Unit } from "../graph/model";
import { around, fold, foldable, read, search, total } from "../graph/model";
import { useKept } from "../kept";
import type { GraphBlock } from "../schema";
import { isWithin } from "./layers";
import { pick } from "./picks";
import { OwnOrigin, Source } from "./source";

/** The most units that each scope draws, and how many tensors away from the centre. */
const REACH = { layers: [120, Infinity], near: [30, 3] } as const;
const FORMATS = { seconds: "seconds", total_bytes: "bytes", total_flops: "si" } as const;
/** Errors are coloured on a log scale, from that of rounding to f32 up to a wholly wrong value. */
const LEAST_ERROR = 1e-7;

function figureOf(commands: Command[], metric: Metric): number | null {
  const values = commands.map((one) => one[metric]);
  if (metric !== "error") return total(values);
  const known = values.filter((value) => value !== null);
  return known.length ? known.reduce((a, b) => Math.max(a, b)) : null;
}

function spelt(figure: number | null, metric: Metric): string {
  if (metric !== "error") return show(figure, FORMATS[metric]);
  if (figure === null) return "unmatched";
  return figure >= 1e30 ? "∞" : figure ? figure.toExponential(1) : "0";
}

function heatOf(figure: number, largest: number, metric: Metric): number {
  if (metric !== "error") return figure / largest;
  return Math.min(1, Math.max(0, 1 - Math.log(figure) / Math.log(LEAST_ERROR)));
}

/** `seen` is the command that was selected when the user last acted here. */
interface View {
  scope: keyof typeof REACH;
  open?: string[];
  metric?: Metric;
  centre?: number;
  seen?: number;
}

/** A selection that names no command may still name its source or its kernel. */
function selectedIn({ commands }: Dataflow, { command, origin_id, kernel }: Selection) {
  if (command) return commands.get(Number(command));
  const all = origin_id || kernel ? [...commands.values()] : [];
  return all.find((one) => one.origin_id === origin_id) ?? all.find((o) => o.symbol === kernel);
}

const originOf = ({ source, origin_id }: Command) => ({
  source: source ?? "",
  origin_id: origin_id ?? "",
});

function segments<T extends string>(options: Record<T, string>, now: T, set: (value: T) => void) {
  return (
    <span class="ii-segments">
      {(Object.keys(options) as T[]).map((one) => (
        <button type="button" key={one} aria-pressed={one === now} onClick={() => set(one)}>
          {options[one]}
        </button>
      ))}
    </span>
  );
}

export function Graph({ block, store, dark }: Props<GraphBlock>) {
  const { selection } = store;
  const flow = useMemo(() => read(block), [block]);
  const layers = useMemo(() => foldable(flow), [flow]);
  const layersOf = (command: Command) => layers.get(command.layer) ?? [];
  const selected = useMemo(() => selectedIn(flow, selection), [flow, selection]);
  const id = selected?.command_id;
  const [kept, keep] = useKept<View>(store, "graph", { scope: "layers" });
  const view: View =
    selected && id !== kept.seen ? { ...kept, scope: "near", centre: id, seen: id } : kept;
  const { scope, metric = block.timed ? "seconds" : "total_bytes" } = view;
  const change = (changes: Partial<View>) => keep({ ...view, ...changes });
  const [query, setQuery] = useKept(store, "graph search", "");
  const found = useMemo(() => search(flow, query), [flow, query]);
  const matches = useMemo(() => new Set(found), [found]);

  // A layer that holds most of the model starts open, since folded it would say nothing.
  const dominant = useMemo(
    () =>
      fold(flow, layersOf, new Set())
        .units.filter(
          (one) => one.role === "layer" && one.commands.length > 0.75 * flow.commands.size,
        )
        .map(({ name }) => name),
    [flow],
  );
  const open = view.open ?? dominant;
  const folded = useMemo(
    () => fold(flow, scope === "near" ? () => [] : layersOf, new Set(open)),
    [flow, scope, JSON.stringify(open)],
  );
  const centre = folded.unitOf.get(view.centre ?? -1) ?? (folded.units[0] as Unit);
  const [most, hops] = REACH[scope];
  const units = useMemo(() => around(folded, centre, most, hops), [folded, centre]);
  const drawing = useMemo(() => draw(units), [folded, units.map(({ key }) => key).join()]);
  const figures = useMemo(
    () => new Map(units.map((unit) => [unit, figureOf(unit.commands, metric)])),
    [drawing, metric],
  );
  const largest = Math.max(...[...figures.values()].map((figure) => figure ?? 0));

  function look(unit: Unit): Look {
    const { commands } = unit;
    const figure = figures.get(unit) ?? null;
    const isWanted = (one: Command) =>
      (!query.trim() || matches.has(one)) &&
      (!selection.layer || isWithin(one.layer ?? "(no layer)", selection.layer));
    return {
      figure: commands.length ? spelt(figure, metric) : "",
      heat: figure && heatOf(figure, largest, metric),
      critical: commands.some((one) => flow.critical.has(one.command_id)),
      dimmed: commands.length > 0 && !commands.some(isWanted),
    };
  }

  function select(command: Command) {
    const id = command.command_id;
    change({ centre: id, seen: id, open: [...new Set([...open, ...layersOf(command)])] });
    const choice = { command: String(id), ...originOf(command) };
    pick(store, { block: block.id, choice });
  }

  function activate({ role, name, commands, links }: Unit) {
    const first = commands[0] ?? links[0]?.to.commands[0];
    if (role === "layer") change({ open: [...open, name], centre: first?.command_id });
    else if (first) select(first);
  }

  function close(layer: string) {
    const inside = units.find(({ parents }) => parents.includes(layer))?.commands[0];
    change({ open: open.filter((one) => one !== layer), centre: inside?.command_id });
  }

  function setScope(scope: View["scope"]) {
    const around = selected ? layersOf(selected) : [];
    change({ scope, centre: id ?? view.centre, open: [...new Set([...open, ...around])] });
  }

  const at = selected ? found.indexOf(selected) : -1;
  const count = (n: number) => show(n, "count");
  const shown = units.reduce((sum, unit) => sum + unit.commands.length, 0);
  const time = (ids: Iterable<number>) =>
    show(total([...ids].map((one) => flow.commands.get(one)?.seconds ?? null)), "seconds");
  const path = useMemo(
    () =>
      block.timed
        ? `${time(block.critical)} of ${time(flow.commands.keys())}`
        : `the longest chain, as ${block.basis === "rough" ? "the times are rough" : "not every time is known"}`,
    [flow],
  );
  const hasErrors = useMemo(() => figureOf([...flow.commands.values()], "error") !== null, [flow]);
  const metrics = {
    seconds: { measured: "Measured time", code: "Estimated time", rough: "Rough time" }[
      block.basis
    ],
    ...(hasErrors && { error: "Error" }),
    total_bytes: "Bytes",
    total_flops: "FLOPs",
  };
  return (
    <div class="ii-graph">
      <div class="ii-graph-bar">
        {segments({ layers: "Whole model", near: "Neighbourhood" }, scope, setScope)}
        {segments(metrics as Record<Metric, string>, metric, (metric) => change({ metric }))}
        <input
          type="search"
          aria-label="Find a node, kernel or command"
          placeholder="Find a node, kernel or #"
          value={query}
          onInput={(event) => setQuery(event.currentTarget.value)}
          onKeyDown={({ key, shiftKey }) => {
            const next = found.at((shiftKey ? Math.max(at, 0) - 1 : at + 1) % found.length);
            if (key === "Enter" && next) select(next);
          }}
        />
        <span class="ii-muted" role="status">
          {query.trim()
            ? `${at < 0 ? "" : `${count(at + 1)} of `}${count(found.length)} found`
            : `${count(shown)} of ${count(flow.commands.size)} commands`}
        </span>
      </div>
      <div class="ii-graph-body">
        <Canvas
          {...{ drawing, centre, look, activate, close }}
          titleOf={(layer) => lookup(block.layer_titles, layer) ?? layer}
          selected={folded.unitOf.get(id ?? -1)}
        />
        {selected && (
          <Inspector flow={flow} command={selected} select={select}>
            <OwnOrigin.Provider value={originOf(selected)}>
              <Source
                block={{ kind: "source", id: "source", beside: 0 }}
                store={store}
                dark={dark}
              />
            </OwnOrigin.Provider>
          </Inspector>
        )}
      </div>
      <p class="ii-graph-key">
        <span>
          <i data-key="heat" /> {metrics[metric]}
          {largest ? `, up to ${spelt(largest, metric)}` : ""}
        </span>
        <span>
          <i data-key="critical" /> Critical path: {path}
        </span>
        <span>Arrow keys move, Enter selects or unfolds, Backspace folds.</span>
      </p>
    </div>
  );
}
