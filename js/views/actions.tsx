/** The ways to take what is on screen elsewhere: as a report, and as Python. */
import { Copyable } from "./blocks/code";
import type { Store } from "./store";

export function Actions({ store }: { store: Store }) {
  const { exportOffline } = store.host;
  if (!store.live) {
    return exportOffline ? (
      <div class="ii-actions">
        <button type="button" class="ii-button" onClick={() => exportOffline(store.shown)}>
          Export
        </button>
      </div>
    ) : null;
  }
  const button = (edit: string, label: string, title: string) => (
    <button type="button" class="ii-button" title={title} onClick={() => store.edit({ edit })}>
      {label}
    </button>
  );
  return (
    <div class="ii-actions">
      {button("python", "Copy as Python", "Copy the lines that rebuild what is on screen")}
      {button("export", "Export", "Save what is on screen as one HTML file")}
    </div>
  );
}

export function Python({ store }: { store: Store }) {
  if (store.python === undefined) return null;
  return (
    <section class="ii-python" aria-label="Python">
      <Copyable text={store.python} now />
      <button type="button" class="ii-button" onClick={() => store.closePython()}>
        Close
      </button>
    </section>
  );
}
