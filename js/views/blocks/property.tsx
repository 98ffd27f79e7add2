/** One property of the device editor: its slider, its box, and what is wrong with it. */

import { useRef } from "preact/hooks";
import type { PropertyRow } from "../schema";
import type { Store } from "../store";
import { Field } from "./field";

interface PropertyProps {
  row: PropertyRow;
  device: number;
  store: Store;
  help(key: string): void;
}

function nearest(stops: number[], value: number): number {
  const distances = stops.map((stop) => Math.abs(stop - value));
  return distances.indexOf(Math.min(...distances));
}

export function Property({ row, device, store, help }: PropertyProps) {
  const { key, stops = [] } = row;
  const name = `${device}:${key}`;
  // All steps from taking hold of a slider to letting it go are undone as one.
  const gesture = useRef(Math.random());
  const set = (value: string | number | undefined, gesture?: number) =>
    store.edit({ edit: "set_property", name, value, gesture, sliding: gesture !== undefined });
  const asked = store.awaited("set_property", name)?.value;
  const refused = store.failure?.edit === "set_property" && store.failure.name === name;
  const remarks = [row.was === null ? "" : `was ${row.was}`, row.assumed ? "assumed" : ""];
  return (
    // biome-ignore lint/a11y/useSemanticElements: a fieldset cannot be a grid in every browser.
    <div
      role="group"
      aria-label={`Property ${key}`}
      class="ii-property"
      data-unset={!row.text}
      data-edited={row.was !== null}
      onPointerEnter={() => help(key)}
      onFocusIn={() => help(key)}
    >
      <span class="ii-name" title={key}>
        <span class="ii-clip">{row.label}</span>
        <small class="ii-clip" data-unit={(store.live && row.unit) || undefined}>
          {remarks.filter(Boolean).join(", ") || null}
        </small>
      </span>
      {store.live && stops.length > 0 && (
        <input
          type="range"
          aria-label={key}
          aria-valuetext={`${row.text || row.placeholder} ${row.unit}`.trim()}
          min={0}
          max={stops.length - 1}
          value={nearest(stops, typeof asked === "number" ? asked : (row.number ?? 0))}
          onInput={(event) => set(stops[event.currentTarget.valueAsNumber], gesture.current)}
          onChange={() => {
            gesture.current = Math.random();
          }}
        />
      )}
      {store.live ? (
        <Field
          store={store}
          edit="set_property"
          name={name}
          aria-label={key}
          value={typeof asked === "string" ? asked : row.text}
          placeholder={row.placeholder}
        />
      ) : (
        <output>{row.text || row.placeholder}</output>
      )}
      <span class="ii-muted ii-property-unit">{row.unit}</span>
      {store.live && row.removable && (
        <button type="button" aria-label={`Remove ${key}`} title="Remove" onClick={() => set("")}>
          ×
        </button>
      )}
      {row.gain && <span class="ii-gain">{row.gain}</span>}
      {refused ? (
        <Invalid store={store} edit="set_property" />
      ) : (
        row.warning && <span class="ii-caution">{row.warning}</span>
      )}
    </div>
  );
}

export function Invalid({ store: { failure }, edit }: { store: Store; edit: string }) {
  return failure?.edit === edit && !failure.log ? (
    <span class="ii-invalid" role="alert">
      {failure.message}
    </span>
  ) : null;
}
