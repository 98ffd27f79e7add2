/** The drawing: boxes that are buttons, over curves. It scrolls, drags and zooms. */
// biome-ignore-all lint/a11y/useSemanticElements: a fieldset does not scroll its content well
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Box, curve, type Drawing } from "./layout";
import { across, title, type Unit } from "./model";

/** `heat` is the unit's share of the largest figure, or null if its figure is unknown. */
export interface Look {
  figure: string;
  heat: number | null;
  critical: boolean;
  dimmed: boolean;
}

interface Props {
  drawing: Drawing;
  centre: Unit;
  selected: Unit | undefined;
  look(unit: Unit): Look;
  activate(unit: Unit): void;
  close(layer: string): void;
  titleOf(layer: string): string;
}

const place = ({ x, y, width, height }: Box) =>
  `left:${x - width / 2}px;top:${y - height / 2}px;width:${width}px;height:${height}px`;

const within = (layer: string, parent?: string) => layer.slice(parent ? parent.length + 1 : 0);

function texts(
  { role, name, commands, parents }: Unit,
  titleOf: Props["titleOf"],
): [string, string] {
  const [first] = commands;
  if (!first) return [name, role];
  if (role === "command") return [title(first), `#${name} ${first.kind}`];
  return [
    `▸ ${within(titleOf(name), parents.at(-1))}`,
    `${commands.length.toLocaleString("en")} commands`,
  ];
}

/** Up and down follow a tensor, and left and right stay in the row. */
function towards({ boxes }: Drawing, unit: Unit, key: string): Unit | undefined {
  const from = boxes.get(unit) as Box;
  const axis = key === "ArrowUp" || key === "ArrowDown" ? "y" : "x";
  const sign = key === "ArrowUp" || key === "ArrowLeft" ? -1 : 1;
  const linked = new Set(unit.links.map((link) => across(link, unit)));
  const cost = ([other, { x, y }]: [Unit, Box]) =>
    Math.abs(x - from.x) +
    Math.abs(y - from.y) * 8 +
    (axis === "y" && !linked.has(other) ? 1e7 : 0);
  const ahead = [...boxes].filter(([, box]) => sign * (box[axis] - from[axis]) > 1);
  return ahead.sort((a, b) => cost(a) - cost(b))[0]?.[0];
}

export function Canvas({ drawing, centre, selected, look, activate, close, titleOf }: Props) {
  const { width, height, boxes, frames, routes } = drawing;
  const port = useRef<HTMLDivElement>(null);
  const hadFocus = useRef(false);
  const [zoom, setZoom] = useState(1);
  const arrow = `ii-arrow-${useId()}`;
  const scale = (by: number) => setZoom(Math.min(2, Math.max(0.05, zoom * by)));
  const element = (unit?: Unit) =>
    port.current?.querySelectorAll<HTMLElement>(".ii-unit")[
      [...boxes.keys()].indexOf(unit as Unit)
    ];

  // It opens with its whole width in view, where that leaves the text readable.
  useLayoutEffect(() => {
    const share = (port.current?.clientWidth ?? width) / width;
    if (share >= LEAST_READABLE && share < 1) setZoom(share);
  }, []);

  useLayoutEffect(() => {
    const [view, box] = [port.current, boxes.get(centre)];
    if (!view || !box) return;
    view.scrollTo(box.x * zoom - view.clientWidth / 2, box.y * zoom - view.clientHeight / 2);
    if (hadFocus.current) element(centre)?.focus({ preventScroll: true });
    hadFocus.current = false;
  }, [drawing, zoom, centre.key]);

  function fit() {
    const { clientWidth = width, clientHeight = height } = port.current ?? {};
    setZoom(Math.min(1, clientWidth / width, clientHeight / height));
  }

  function onKey(event: KeyboardEvent, unit: Unit) {
    const parent = unit.parents.at(-1);
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key.startsWith("Arrow")) element(towards(drawing, unit, event.key))?.focus();
    else if (event.key === "Backspace" && parent) {
      hadFocus.current = true;
      close(parent);
    } else if (event.key === "+" || event.key === "=") scale(1.25);
    else if (event.key === "-") scale(0.8);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  return (
    <div class="ii-canvas">
      <div
        ref={port}
        class="ii-port"
        role="group"
        aria-label="Dataflow graph"
        onPointerMove={({ buttons, movementX, movementY, offsetX, target }) => {
          const isOnScrollbar =
            target === port.current && offsetX >= (port.current?.clientWidth ?? 0);
          if (buttons === 1 && !isOnScrollbar) port.current?.scrollBy(-movementX, -movementY);
        }}
        onWheel={(event) => {
          if (!event.ctrlKey) return;
          event.preventDefault();
          scale(event.deltaY < 0 ? 1.1 : 1 / 1.1);
        }}
      >
        <div class="ii-extent" style={`width:${width * zoom}px;height:${height * zoom}px`}>
          <div style={`width:${width}px;height:${height}px;transform:scale(${zoom})`}>
            {[...frames].map(([layer, box]) => (
              <div key={layer} class="ii-layer" style={place(box)}>
                <button
                  type="button"
                  tabIndex={-1}
                  aria-label={`Fold ${layer}`}
                  onClick={() => close(layer)}
                >
                  ▾ {titleOf(layer)}
                </button>
              </div>
            ))}
            <svg width={width} height={height} aria-hidden="true">
              <marker id={arrow} viewBox="0 0 8 8" refX="8" refY="4" orient="auto" {...ARROW}>
                <path d="M0 0L8 4L0 8z" />
              </marker>
              {routes.map(({ link, points }) => (
                <path
                  key={`${link.from.key} ${link.to.key}`}
                  d={curve(points)}
                  marker-end={`url(#${arrow})`}
                  data-critical={link.critical}
                  data-selected={link.from === selected || link.to === selected}
                />
              ))}
              {routes.map(({ link, label, x, y }) => (
                <text key={`${link.from.key} ${link.to.key} label`} x={x} y={y}>
                  {label}
                </text>
              ))}
            </svg>
            {[...boxes].map(([unit, box]) => {
              const { figure, heat, critical, dimmed } = look(unit);
              const [name, detail] = texts(unit, titleOf);
              const beyond = unit.links.filter((link) => !boxes.has(across(link, unit))).length;
              return (
                <button
                  type="button"
                  key={unit.key}
                  class="ii-unit"
                  style={`${place(box)};--heat:${heat ?? 0}`}
                  title={(unit.role === "command" && unit.commands[0]?.nodes) || unit.name}
                  tabIndex={unit === centre ? 0 : -1}
                  aria-current={unit === selected}
                  aria-expanded={unit.role === "layer" ? false : undefined}
                  aria-description={critical ? "On the critical path" : undefined}
                  data-role={unit.role}
                  data-critical={critical}
                  data-unknown={heat === null}
                  data-dimmed={dimmed}
                  onKeyDown={(event) => onKey(event, unit)}
                  onClick={() => {
                    hadFocus.current = true;
                    activate(unit);
                  }}
                >
                  <span class="ii-clip">{name}</span>
                  <small>
                    <span class="ii-clip">{detail}</span> <span>{figure}</span>
                  </small>
                  {beyond > 0 && <i title="Neighbours that are not drawn">+{beyond}</i>}
                </button>
              );
            })}
          </div>
        </div>
      </div>
      <span class="ii-segments">
        <button type="button" aria-label="Zoom out" onClick={() => scale(0.8)}>
          −
        </button>
        <button type="button" aria-label="Zoom in" onClick={() => scale(1.25)}>
          +
        </button>
        <button type="button" onClick={fit}>
          Fit
        </button>
        <button type="button" onClick={() => setZoom(1)}>
          100%
        </button>
      </span>
    </div>
  );
}

const LEAST_READABLE = 0.6;
const ARROW = { markerUnits: "userSpaceOnUse", markerWidth: 7, markerHeight: 7 };
