/** Inputs. One with an `edit` goes to the handler; one with a `facet` only changes the selection. */

import type { Props } from "../context";
import type { Control, ControlsBlock } from "../schema";
import type { Store } from "../store";
import { caused } from "./failures";
import { Field, typed } from "./field";

type Value = string | number | null;

export function Controls({ block, store }: Props<ControlsBlock>) {
  const { failure } = store;
  return (
    <div class="ii-controls">
      {block.controls.map((control) => (
        <div class="ii-control" key={control.label}>
          {control.type !== "button" && <span class="ii-muted">{control.label}</span>}
          <Input control={control} store={store} />
          {failure && !failure.log && caused(control, failure) && (
            <span class="ii-invalid" role="alert">
              {failure.message}
            </span>
          )}
        </div>
      ))}
    </div>
  );
}

export function Input({ control, store }: { control: Control; store: Store }) {
  const { edit, name, facet, label, stops, options } = control;
  // A control shows what the user last asked for until the handler has answered.
  const asked = store.awaited(edit ?? "", name) ?? control;
  const value = ((facet && store.selection[facet]) ?? asked.value) as Value;
  const disabled = !facet && !store.live;
  const common = {
    "aria-label": label,
    disabled,
    title: disabled ? "A report is read-only. Open the analysis in a notebook to change this." : "",
  };
  function set(value: Value, sliding?: boolean) {
    if (facet) store.select({ [facet]: String(value) });
    else if (edit) store.edit({ edit, name, value, sliding });
  }
  // A button that shares its edit with a box submits what is typed there.
  const press = () => set(typed(store, edit ?? "", name) ?? control.value);
  const field = { ...common, store, edit: edit ?? "", name, value };

  switch (control.type) {
    case "button":
      return (
        <button type="button" class="ii-button" {...common} onClick={press}>
          {label}
        </button>
      );
    case "select":
      return (
        <select {...common} value={value ?? ""} onChange={(e) => set(e.currentTarget.value)}>
          {options.map(([option, text]) => (
            <option key={option} value={option}>
              {text}
            </option>
          ))}
        </select>
      );
    case "segments":
      return (
        <span class="ii-segments">
          {options.map(([option, text]) => (
            <button
              type="button"
              key={option}
              disabled={disabled}
              aria-pressed={option === value}
              onClick={() => set(option)}
            >
              {text}
            </button>
          ))}
        </span>
      );
    case "text":
      return <Field {...field} placeholder={control.placeholder} />;
    case "slider":
      return (
        <>
          <input
            type="range"
            {...common}
            min={0}
            max={stops.length - 1}
            value={Math.max(
              0,
              stops.findLastIndex((stop) => (stop ?? 0) <= Number(value)),
            )}
            aria-valuetext={String(value ?? control.placeholder)}
            onInput={(event) => set(stops[event.currentTarget.valueAsNumber] ?? null, true)}
          />
          {facet ? (
            <output>{value}</output>
          ) : (
            <Field {...field} placeholder={control.placeholder} />
          )}
        </>
      );
  }
}
