/** A plotly figure. A click on a point makes that point's choice; a second click undoes it. */

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Props } from "../context";
import { type Choice, type Selection, SOURCE_FACETS } from "../document";
import { draw, erase, type Plot, type Point, type Trace, themeOf } from "../plotly";
import type { ChartBlock } from "../schema";
import { textWidth } from "../theme";
import { barsIn, cellOf } from "./layers";
import { joined, shortener } from "./names";
import { pick, picked, useShowsPick } from "./picks";
import { fitted } from "./treemap";

function isChosen(choice: Choice | undefined, selection: Selection): boolean {
  const facets = Object.entries(choice ?? {}).filter(([facet]) => !SOURCE_FACETS.includes(facet));
  return (
    facets.some(([, value]) => value !== null) &&
    facets.every(([facet, value]) => (selection[facet] ?? null) === value)
  );
}

function undone(choice: Choice): Choice {
  return Object.fromEntries(Object.keys(choice).map((facet) => [facet, null]));
}

function marked(trace: Trace, chosen: number[], level: string, ink: string): Trace {
  const points = (trace.customdata ?? []).map((index) => chosen.includes(index));
  if (trace.type === "treemap") {
    // A width for each cell would break the path bar, whose place plotly derives from the width.
    const color = points.map((on) => (on ? ink : "rgba(255,255,255,0.2)"));
    return { ...trace, level, marker: { ...trace.marker, line: { width: 1.5, color } } };
  }
  if (!chosen.length || !trace.customdata) return { ...trace };
  const selectedpoints = points.flatMap((on, index) => (on ? [index] : []));
  return { ...trace, selectedpoints, unselected: { marker: { opacity: 0.35 } } };
}

/** The layout with the names of its rows shortened to a part of the chart's width, or to a fixed margin. */
function withShortNames(layout: Record<string, unknown>, width: number) {
  const yaxis = layout.yaxis as { ticktext?: string[]; automargin?: boolean } | undefined;
  if (!yaxis?.ticktext) return layout;
  const shorten = shortener(yaxis.ticktext);
  const margin = yaxis.automargin === false ? (layout.margin as { l: number }).l - 8 : Infinity;
  const fits = (text: string) => textWidth(text, 12) <= Math.min(0.45 * width, margin);
  const ticktext = yaxis.ticktext.map((name) => joined(shorten(name, fits)));
  return { ...layout, yaxis: { ...yaxis, ticktext } };
}

export function Chart({ block, store, dark }: Props<ChartBlock>) {
  const frame = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  const [zoom, setZoom] = useState("");
  const [error, setError] = useState("");
  const { selection } = store;
  const { layer } = selection;
  const narrowed = useMemo(() => barsIn(block, layer), [block, layer]);
  const traces = narrowed.data as Trace[];
  const choose = (choice: Choice) => pick(store, { block: block.id, choice });
  useShowsPick(store, block.id, picked(store)?.block === block.id);
  const chosen = block.choices.flatMap((one, index) => (isChosen(one, selection) ? [index] : []));
  // A treemap stays zoomed in only while something is filtered.
  const isFiltered = Object.keys(store.doc.facets).some((facet) => facet in selection);
  const layerCell = layer !== undefined && block.cell_layers ? cellOf(block, layer) : "";
  const level = layerCell || (isFiltered ? zoom : "");

  const click = useRef((_point: Point) => {});
  click.current = (point) => {
    const { ids = [], parents = [], customdata = [] } = traces[point.curveNumber] ?? {};
    let choice = block.choices[point.customdata ?? -1];
    if (point.id !== undefined && ids.length) {
      const isBranch = parents.includes(point.id);
      let target = point.id;
      if (target === level) target = parents[ids.indexOf(target)] || target;
      else if (!isBranch && isChosen(choice, selection)) target = level || (ids[0] ?? "");
      if (parents.includes(target)) setZoom(target);
      choice = block.choices[customdata[ids.indexOf(target)] ?? -1];
    } else if (choice && isChosen(choice, selection)) {
      choice = undone(choice);
    }
    if (choice) choose(choice);
  };

  const cursor = useRef(-1);
  function onKeyDown(event: KeyboardEvent) {
    const { choices } = block;
    const move = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (move) {
      const from = chosen.includes(cursor.current) ? cursor.current : (chosen[0] ?? cursor.current);
      cursor.current = Math.max(0, Math.min(from + move, choices.length - 1));
      setZoom("");
      choose(choices[cursor.current] ?? {});
    } else if (event.key === "Escape" && choices[chosen[0] ?? cursor.current]) {
      store.select(undone(choices[chosen[0] ?? cursor.current] ?? {}));
      cursor.current = -1;
    } else return;
    event.preventDefault();
    event.stopPropagation();
  }

  useLayoutEffect(() => {
    const element = frame.current as HTMLElement;
    const observer = new ResizeObserver(() => setWidth(element.clientWidth));
    observer.observe(element);
    return () => {
      observer.disconnect();
      turns.current++;
      erase(element);
    };
  }, []);

  const figure = useMemo(() => JSON.stringify(narrowed), [narrowed]);
  const listening = useRef(false);
  const turns = useRef(0);
  const themes = useRef(new Map<boolean, object>());
  function paint(element: HTMLElement) {
    const template = themes.current.get(dark) ?? themeOf(element);
    themes.current = new Map([[dark, template]]);
    const ink = dark ? "#ffffff" : "#111827";
    const data = traces.map((trace) => marked(trace, chosen, level, ink));
    const isTreemap = data.some((trace) => trace.type === "treemap");
    const layout = withShortNames(narrowed.layout, width);
    const show = (data: Trace[]) =>
      draw(element, { layout, data }, { width, height: block.height, template });
    const turn = ++turns.current;
    // A treemap is drawn twice, since only the first drawing tells how large its cells are.
    const refit = (plot: Plot) =>
      isTreemap && turn === turns.current
        ? show(data.map((trace) => fitted(trace, element)))
        : plot;
    show(data)
      .then(refit)
      .then(
        (plot) => {
          setError("");
          if (listening.current) return;
          listening.current = true;
          plot.on(isTreemap ? "plotly_treemapclick" : "plotly_click", ({ points }) => {
            if (points?.[0]) click.current(points[0]);
            return false;
          });
        },
        (reason) => setError(`This chart could not be drawn. ${reason}`),
      );
  }
  useLayoutEffect(() => {
    if (frame.current && width) paint(frame.current);
  }, [figure, block.height, width, dark, level, chosen.join()]);
  const keys = block.choices.length > 0 && {
    role: "group" as const,
    tabIndex: 0,
    "aria-label": "The arrow keys select a part of this chart, and Escape clears it",
    onKeyDown,
  };

  return (
    <>
      {error && (
        <p class="ii-note" data-tone="error" role="alert">
          {error}
        </p>
      )}
      {layerCell === undefined && (
        <p class="ii-note" data-tone="empty">
          This chart has no cell for that layer: it holds nothing, or too little to draw.
        </p>
      )}
      <div
        class="ii-chart"
        hidden={layerCell === undefined}
        style={{ height: `${block.height}px` }}
        {...keys}
      >
        <div ref={frame} role="img" aria-label={block.title ?? "Chart"} />
        <Pointer block={block} />
      </div>
      <div class="ii-legend">
        {block.legend.map(([label, colour]) => (
          <span key={label} style={{ "--swatch": colour }}>
            {label}
          </span>
        ))}
      </div>
    </>
  );
}

function Pointer({ block: { pointer, figure } }: { block: ChartBlock }) {
  if (!pointer) return null;
  const { l, r, t, b } = figure.layout.margin as Record<"l" | "r" | "t" | "b", number>;
  const left = `calc(${l}px + (100% - ${l + r}px) * ${pointer.x})`;
  const bottom = `calc(${b}px + (100% - ${t + b}px) * ${pointer.y})`;
  return (
    <span
      class="ii-pointer"
      title={pointer.tip}
      style={{ left, bottom, background: pointer.colour }}
    />
  );
}
