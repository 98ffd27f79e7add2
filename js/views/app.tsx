/** The dashboard's frame: the header, the tabs, the selection bar and the busy and failed states. */

import { render } from "preact";
import { useErrorBoundary, useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
import { Actions, Python } from "./actions";
import { hasControl } from "./blocks/failures";
import { KINDS } from "./blocks/kinds";
import { Blocks, Kinds } from "./blocks/list";
import { VERSION } from "./document";
import type { Doc, Patch } from "./schema";
import { type Host, holds, Store } from "./store";
import { Tasks } from "./tasks";
import { FONTS, useDark } from "./theme";
import { Triage } from "./triage";

export interface Mounted {
  store: Store;
  receive(patch: Patch): void;
  open(tab: string): void;
  dispose(): void;
}

export function mount(element: HTMLElement, doc: Doc, host: Host = {}): Mounted {
  const store = new Store(doc, host);
  if (doc.version !== VERSION) {
    element.textContent = `This dashboard has format ${doc.version}, but these views read format ${VERSION}. Install the same release of iree-insight on both sides.`;
    return { store, receive() {}, open() {}, dispose() {} };
  }
  render(
    <Kinds.Provider value={KINDS}>
      <App store={store} />
    </Kinds.Provider>,
    element,
  );
  store.sync();
  return {
    store,
    receive: (patch) => store.receive(patch),
    open: (tab) => store.open(tab),
    dispose: () => render(null, element),
  };
}

function App({ store }: { store: Store }) {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useLayoutEffect(() => {
    store.onChange = () => redraw(undefined);
  }, [store]);
  const [crash] = useErrorBoundary();
  const [id] = useState(() => `ii-${Math.random().toString(36).slice(2)}`);
  const dark = useDark();
  const { doc } = store;
  const busy = store.busy || (store.live && doc.tasks.length > 0);

  return (
    <div
      class="ii"
      data-theme={dark ? "dark" : "light"}
      aria-busy={busy}
      style={{ "--ii-font": FONTS.text, "--ii-mono": FONTS.code }}
    >
      {crash ? (
        <p class="ii-note" data-tone="error" role="alert">
          The dashboard could not be drawn: {String(crash)}
        </p>
      ) : (
        <>
          <div class="ii-progress" data-waiting={store.busy} />
          <Blocks blocks={doc.parts.header ?? []} store={store} dark={dark} />
          <Actions store={store} />
          <Python store={store} />
          <Status store={store} />
          <div class="ii-bar">
            <Tabs store={store} id={id} />
            <Filters store={store} />
            <Tasks store={store} />
          </div>
          <Panel store={store} id={id} dark={dark} />
        </>
      )}
    </div>
  );
}

/** The figures of a tab that an edit has outdated are never shown. */
function Panel({ store, id, dark }: { store: Store; id: string; dark: boolean }) {
  const { doc, tab } = store;
  const own = doc.tabs.find((one) => holds(one, tab));
  const drawn = useRef("");
  // Another view of the same handler outdates the open tab only for a moment.
  const isCurrent = !doc.stale.includes(tab) || (drawn.current === tab && store.live);
  const isDimmed = store.live && doc.tasks.some(({ dimmed }) => dimmed.includes(tab));
  drawn.current = isCurrent ? tab : "";
  return (
    <div
      role="tabpanel"
      id={id}
      aria-labelledby={`${id}-${own?.id}`}
      class={isDimmed ? "ii-outdated" : undefined}
    >
      {!!own?.views?.length && (
        <nav class="ii-segments ii-views" aria-label={`Views of ${own.label}`}>
          {own.views.map(([view, name]) => (
            <button
              type="button"
              key={view}
              aria-pressed={view === tab}
              onClick={() => store.open(view)}
            >
              {name}
            </button>
          ))}
        </nav>
      )}
      {isCurrent ? (
        <Blocks key={tab} blocks={doc.parts[tab] ?? []} store={store} dark={dark} />
      ) : (
        <p class="ii-note ii-pending" data-tone="empty">
          {store.live
            ? "Working out this tab for your last edit…"
            : "Python was disconnected before this tab had your last edit."}
        </p>
      )}
    </div>
  );
}

function Tabs({ store, id }: { store: Store; id: string }) {
  const { tabs } = store.doc;
  // A tab comes back on the view that it was left on.
  const left = useRef(new Map<string, string>());
  left.current.set(tabs.find((tab) => holds(tab, store.tab))?.id ?? "", store.tab);
  const open = (tab: string) => store.open(left.current.get(tab) ?? tab);
  function move(event: KeyboardEvent, from: number) {
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: -1 }[event.key];
    const tab = to === undefined ? undefined : tabs.at(to % tabs.length);
    if (!tab) return;
    event.preventDefault();
    open(tab.id);
    const list = (event.currentTarget as HTMLElement).parentElement;
    list?.querySelector<HTMLElement>(`#${id}-${tab.id}`)?.focus();
  }
  return (
    <div role="tablist" aria-label="Views">
      {tabs.map((tab, index) => (
        <button
          type="button"
          role="tab"
          key={tab.id}
          id={`${id}-${tab.id}`}
          aria-controls={id}
          aria-selected={holds(tab, store.tab)}
          tabIndex={holds(tab, store.tab) ? 0 : -1}
          onClick={() => open(tab.id)}
          onKeyDown={(event) => move(event, index)}
        >
          {tab.label}
        </button>
      ))}
    </div>
  );
}

function Filters({ store }: { store: Store }) {
  const active = Object.entries(store.doc.facets).filter(([facet]) => facet in store.selection);
  return (
    <div class="ii-filters">
      {active.map(([facet, label]) => (
        <button
          type="button"
          key={facet}
          class="ii-chip"
          title={store.selection[facet]}
          aria-label={`Clear the filter ${label}: ${store.selection[facet]}`}
          onClick={() => store.select({ [facet]: null })}
        >
          <span class="ii-muted">{label}</span>
          <span class="ii-clip">{store.selection[facet]}</span>×
        </button>
      ))}
    </div>
  );
}

function Status({ store }: { store: Store }) {
  const { failure, doc } = store;
  const shown = [...(doc.parts.header ?? []), ...(doc.parts[store.tab] ?? [])];
  if (!store.connected) {
    return (
      <p class="ii-note ii-failure" data-tone="warning" role="alert">
        Disconnected from Python, so this dashboard takes no edits. Run its cell again.
      </p>
    );
  }
  if (!failure || (!failure.log && hasControl(shown, failure))) return null;
  return (
    <div class="ii-note ii-failure" data-tone="error" role="alert">
      <button type="button" class="ii-button" onClick={() => store.dismiss()}>
        Dismiss
      </button>
      {failure.message}
      {failure.log && (
        <details>
          <summary>Full log</summary>
          <pre>{failure.log}</pre>
        </details>
      )}
      <Triage store={store} failure={failure} />
    </div>
  );
}
