/** The dashboard's frame: the header, the tabs, the selection bar and the busy and failed states. */

import { render } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect, useReducer, useState } from "preact/hooks";
import { Actions, Python } from "./actions";
import { hasControl } from "./blocks/failures";
import { KINDS } from "./blocks/kinds";
import { Blocks, Kinds } from "./blocks/list";
import { VERSION } from "./document";
import type { Doc, Patch } from "./schema";
import { type Host, Store } from "./store";
import { FONTS, useDark } from "./theme";
import { Triage } from "./triage";

const PATIENCE_MS = 5000;
const RERUN = "If its kernel has restarted, run this cell again.";

export interface Mounted {
  receive(patch: Patch): void;
  open(tab: string): void;
  /** Tells the dashboard whether its handler can be reached. */
  connect(connected: boolean): void;
  dispose(): void;
}

export function mount(element: HTMLElement, doc: Doc, host: Host = {}): Mounted {
  if (doc.version !== VERSION) {
    element.textContent = `This dashboard has format ${doc.version}, but these views read format ${VERSION}. Install the same release of iree-insight on both sides.`;
    return { receive() {}, open() {}, connect() {}, dispose() {} };
  }
  const store = new Store(doc, host);
  render(
    <Kinds.Provider value={KINDS}>
      <App store={store} />
    </Kinds.Provider>,
    element,
  );
  store.sync();
  return {
    receive: (patch) => store.receive(patch),
    open: (tab) => store.open(tab),
    connect: (connected) => store.connect(connected),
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
  const { doc, tab } = store;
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
          <div class="ii-progress" />
          <Blocks blocks={doc.parts.header ?? []} store={store} dark={dark} />
          <Actions store={store} />
          <Python store={store} />
          <Status store={store} />
          <div class="ii-bar">
            <Tabs store={store} id={id} />
            <Filters store={store} />
          </div>
          <div
            role="tabpanel"
            id={id}
            aria-labelledby={`${id}-${tab}`}
            class={doc.stale.includes(tab) ? "ii-outdated" : undefined}
          >
            <Blocks key={tab} blocks={doc.parts[tab] ?? []} store={store} dark={dark} />
          </div>
        </>
      )}
    </div>
  );
}

function Tabs({ store, id }: { store: Store; id: string }) {
  const { tabs } = store.doc;
  function move(event: KeyboardEvent, from: number) {
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: -1 }[event.key];
    const tab = to === undefined ? undefined : tabs.at(to % tabs.length);
    if (!tab) return;
    event.preventDefault();
    store.open(tab.id);
    document.getElementById(`${id}-${tab.id}`)?.focus();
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
          aria-selected={tab.id === store.tab}
          tabIndex={tab.id === store.tab ? 0 : -1}
          onClick={() => store.open(tab.id)}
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
  const [overdue, setOverdue] = useState(false);
  useEffect(() => {
    setOverdue(false);
    const timer = setTimeout(() => setOverdue(store.busy), PATIENCE_MS);
    return () => clearTimeout(timer);
  }, [store.busy, doc.revision]);
  if (!store.connected) {
    return (
      <p class="ii-note ii-failure" data-tone="warning" role="alert">
        Disconnected from Python, so this dashboard takes no edits. Run its cell again.
      </p>
    );
  }
  return (
    <>
      <div class="ii-tasks" role="status">
        {overdue && <p>Waiting for Python.{store.host.reveal ? "" : ` ${RERUN}`}</p>}
        {doc.tasks.map(({ key, label, activity }) => (
          <p key={key}>
            <span class="ii-clip">{activity ? `${label}: ${activity}` : label}…</span>
            <button type="button" onClick={() => store.edit({ edit: "cancel", name: key })}>
              Cancel
            </button>
          </p>
        ))}
      </div>
      {failure && (failure.log || !hasControl(shown, failure)) && (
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
      )}
    </>
  );
}
