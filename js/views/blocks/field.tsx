/** The text box that every edit is typed into. What is typed stays until the handler accepts it. */

import { useLayoutEffect, useReducer, useRef } from "preact/hooks";
import type { Store } from "../store";

type Value = string | number | null;

/** `over` is the value that was in force when the text was sent. */
interface Draft {
  text: string;
  sent?: boolean;
  over?: Value;
  refusal?: string;
}

// Kept outside the component, since a patch or another tab may take the box off the page.
const drafts = new WeakMap<Store, Map<string, Draft>>();

function draftsOf(store: Store): Map<string, Draft> {
  if (!drafts.has(store)) drafts.set(store, new Map());
  return drafts.get(store) as Map<string, Draft>;
}

const keyOf = (edit: string, name?: string) => JSON.stringify([edit, name]);

/** The text in the box of this edit that the handler has not accepted yet, if there is any. */
export function typed(store: Store, edit: string, name?: string): string | undefined {
  return draftsOf(store).get(keyOf(edit, name))?.text;
}

/** A sent draft ends when it is accepted, and a refused one when something else sets the value. */
function settled(store: Store, { edit, name, value }: FieldProps): Draft | undefined {
  const draft = draftsOf(store).get(keyOf(edit, name));
  if (!draft?.sent) return draft;
  const asked = store.awaited(edit, name);
  const { failure } = store;
  if (asked?.value === draft.text) return draft;
  if (!asked && failure?.edit === edit && failure.name === name) draft.refusal = failure.message;
  if (!asked && draft.refusal && draft.over === value) return draft;
  draftsOf(store).delete(keyOf(edit, name));
  return undefined;
}

interface FieldProps {
  store: Store;
  edit: string;
  name?: string;
  value: Value;
  placeholder?: string;
  title?: string;
}

/** Sends its text as `edit` on Enter or on leaving it. Escape brings back the value in force. */
export function Field(props: FieldProps) {
  const { store, edit, name, value, title, ...rest } = props;
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  const key = keyOf(edit, name);
  const draft = settled(store, props);

  function send() {
    const now = draftsOf(store).get(key);
    if (!now || now.sent) return;
    Object.assign(now, { sent: true, over: value });
    store.edit({ edit, name, value: now.text });
  }
  function keep(text: string | undefined) {
    if (text === undefined) draftsOf(store).delete(key);
    else draftsOf(store).set(key, { text });
    redraw(undefined);
  }

  // An answer that came in the middle of a click could move its target from under the pointer, so
  // the text waits for the release. Other inputs act on the press, and must come after the text.
  const clicking = useRef(false);
  const release = useRef(send);
  release.current = send;
  useLayoutEffect(() => {
    const ended = new AbortController();
    const options = { capture: true, signal: ended.signal };
    const press = (event: Event) => {
      // Seen from the window, the target of an event in a shadow root is that root's host.
      clicking.current = !(event.composedPath()[0] as Element).closest("input, select");
    };
    const lift = () => {
      if (clicking.current) release.current();
      clicking.current = false;
    };
    addEventListener("pointerdown", press, options);
    addEventListener("pointerup", lift, options);
    addEventListener("pointercancel", lift, options);
    return () => ended.abort();
  }, []);

  return (
    <input
      type="text"
      spellcheck={false}
      {...rest}
      aria-invalid={draft?.refusal !== undefined}
      title={draft?.refusal ?? title}
      value={draft?.text ?? value ?? ""}
      onInput={(event) => keep(event.currentTarget.value)}
      onBlur={() => clicking.current || send()}
      onKeyDown={({ key }) => (key === "Enter" ? send() : key === "Escape" && keep(undefined))}
    />
  );
}
