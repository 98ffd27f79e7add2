/** The device editor: a picker, a row for each property, and a line of help on the one in use. */

import { useEffect, useRef, useState } from "preact/hooks";
import type { Props } from "../context";
import { useKept } from "../kept";
import { save } from "../save";
import type { EditorBlock, PropertyGroup, PropertyRow } from "../schema";
import type { Store } from "../store";
import { TOOLBAR_EDITS } from "./failures";
import { Blocks } from "./list";
import { Invalid, Property } from "./property";

/** One byte more than a description may take, so that the handler refuses a larger file. */
const READ_BYTES = 2 ** 20 + 1;
const HINT = "Drag a slider or type a value. Figures in italics are not set.";

export function Editor({ block, store, dark }: Props<EditorBlock>) {
  const [helped, setHelped] = useState<string>();
  const row = block.groups.flatMap(({ rows }) => rows).find(({ key }) => key === helped);
  const list = (rows: PropertyRow[]) =>
    rows.map((one) => (
      <div key={`${block.chosen}:${one.key}`}>
        <Property row={one} device={block.chosen} store={store} help={setHelped} />
        {!!one.below?.length && (
          <div class="ii-below">
            <Blocks blocks={one.below} store={store} dark={dark} />
          </div>
        )}
      </div>
    ));
  return (
    <div class={block.whole ? "ii-editor ii-whole" : "ii-editor"}>
      <Toolbar block={block} store={store} />
      <div class="ii-properties">
        {block.groups.map((group, index) =>
          group.name ? (
            <Fold key={group.name} group={group} store={store}>
              {list(group.rows)}
              {store.live && index === block.groups.length - 1 && <NewProperty store={store} />}
            </Fold>
          ) : (
            list(group.rows)
          ),
        )}
      </div>
      <p class="ii-help">
        {row && <code>{row.key}</code>}
        {row?.help ?? (store.live ? HINT : "Read-only. Figures in italics are not set.")}
      </p>
    </div>
  );
}

interface FoldProps {
  group: PropertyGroup;
  store: Store;
  children: preact.ComponentChildren;
}

function Fold({ group, store, children }: FoldProps) {
  const [open, keep] = useKept(store, `fold:${store.tab}:${group.name}`, group.open);
  const setOpen = (now: boolean) => now !== open && keep(now);
  const edited = group.rows.filter((row) => row.was !== null).length;
  const set = group.rows.filter((row) => row.text).length;
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {group.name}
        <span class="ii-muted">
          {set} of {group.rows.length} set{edited ? `, ${edited} edited` : ""}
        </span>
      </summary>
      {children}
    </details>
  );
}

function Toolbar({ block, store }: { block: EditorBlock; store: Store }) {
  const file = useRef<HTMLInputElement>(null);
  const clicks = useRef(0);
  // The store keeps only the latest edit of a name, and two clicks on Undo must undo twice.
  const send = (edit: string, value?: unknown) =>
    store.edit({ edit, name: String(++clicks.current), value });
  const button = (text: string, enabled: boolean, act: () => void, label = text) => (
    <button type="button" class="ii-button" aria-label={label} disabled={!enabled} onClick={act}>
      {text}
    </button>
  );
  function load(input: HTMLInputElement) {
    const chosen = input.files?.[0];
    if (!chosen) return;
    const reader = new FileReader();
    reader.onloadend = () => {
      send("load_device", [chosen.name, String(reader.result).split("base64,")[1] ?? ""]);
      input.value = "";
    };
    reader.readAsDataURL(chosen.slice(0, READ_BYTES));
  }
  function pick() {
    if (store.host.load) store.host.load((chosen) => send("load_device", chosen));
    else file.current?.click();
  }
  const { live } = store;
  // A file must hold what was typed just before the click, so it waits for the handler's answer.
  const [saving, setSaving] = useState<string>();
  useEffect(() => {
    const wanted = block.files.find(([format]) => format === saving);
    if (!wanted || (live && store.busy)) return;
    setSaving(undefined);
    save(store.host, wanted[1], wanted[2]);
  });
  const several = block.devices.length > 1;
  return (
    <div class="ii-toolbar">
      <div>
        <select
          aria-label="Device"
          class="ii-grow"
          disabled={!live}
          value={String(block.chosen)}
          onChange={(event) => send("pick_device", Number(event.currentTarget.value))}
        >
          {block.devices.map(([id, title]) => (
            <option key={id} value={String(id)}>
              {title}
            </option>
          ))}
        </select>
        {live && (
          <Menu
            text="Add…"
            label="Add a device"
            options={block.addable}
            choose={(value) => send("add_device", value)}
          />
        )}
        {live &&
          button("Remove", several, () => send("remove_device", block.chosen), "Remove the device")}
      </div>
      <div>
        {live && button("Undo", block.undoable, () => send("undo_device"))}
        {live && button("Reset", block.edited, () => send("reset_device"))}
        <span class="ii-grow" />
        {live && button("Load…", true, pick)}
        {block.files.map(([format]) => button(`Save ${format}`, true, () => setSaving(format)))}
        <input
          type="file"
          ref={file}
          hidden
          accept=".json,.mlir"
          onChange={(event) => load(event.currentTarget)}
        />
      </div>
      {TOOLBAR_EDITS.map((edit) => (
        <Invalid key={edit} store={store} edit={edit} />
      ))}
    </div>
  );
}

interface MenuProps {
  text: string;
  label: string;
  options: [value: string, label: string][];
  choose(value: string): void;
}

function Menu({ text, label, options, choose }: MenuProps) {
  return (
    <select
      aria-label={label}
      class="ii-menu"
      onChange={({ currentTarget }) => {
        choose(currentTarget.value);
        currentTarget.selectedIndex = 0;
      }}
    >
      <option hidden>{text}</option>
      {options.map(([value, name]) => (
        <option key={value} value={value}>
          {name}
        </option>
      ))}
    </select>
  );
}

/** What was typed stays, so that a refused property can be corrected. */
function NewProperty({ store }: { store: Store }) {
  const [key, setKey] = useKept(store, "new-property-key", "");
  const [value, setValue] = useKept(store, "new-property-value", "");
  const add = () => store.edit({ edit: "add_property", name: key, value: [key, value] });
  const box = (label: string, placeholder: string, text: string, set: (text: string) => void) => (
    <input
      type="text"
      class="ii-grow"
      spellcheck={false}
      aria-label={label}
      placeholder={placeholder}
      value={text}
      onInput={(event) => set(event.currentTarget.value)}
      onKeyDown={(event) => event.key === "Enter" && add()}
    />
  );
  return (
    <div class="ii-toolbar ii-new">
      <div>
        {box("New property's key", "NEW_KEY", key, setKey)}
        {box("New property's value", "4, or [8, 8, 1]", value, setValue)}
        <button type="button" class="ii-button" aria-label="Add the property" onClick={add}>
          Add
        </button>
      </div>
      <Invalid store={store} edit="add_property" />
    </div>
  );
}
