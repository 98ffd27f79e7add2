/** The work that goes on in the background, and the buttons that end it. */
import { useEffect, useState } from "preact/hooks";
import type { RunningTask } from "./schema";
import type { Store } from "./store";

const PATIENCE_MS = 5000;
const RERUN = "If its kernel has restarted, run this cell again.";

export function Cancel({ store, task }: { store: Store; task: RunningTask }) {
  const cancel = () => store.edit({ edit: "cancel", name: task.key });
  return (
    <button type="button" class="ii-button" onClick={cancel}>
      {task.keeps_result ? "Stop" : "Cancel"}
    </button>
  );
}

export function Tasks({ store }: { store: Store }) {
  const { doc } = store;
  const [overdue, setOverdue] = useState(false);
  useEffect(() => {
    setOverdue(false);
    const timer = setTimeout(() => setOverdue(store.busy), PATIENCE_MS);
    return () => clearTimeout(timer);
  }, [store.busy, doc.revision]);
  // A card in view shows its own task.
  const cards = doc.parts[store.tab]?.flatMap((block) => (block.kind === "card" ? block.task : []));
  const shown = doc.tasks.filter(({ key, label }) => store.live && label && !cards?.includes(key));
  return (
    <div class="ii-tasks" role="status">
      {overdue && (
        <p>
          <span class="ii-clip">Waiting for Python.{store.host.reveal ? "" : ` ${RERUN}`}</span>
        </p>
      )}
      {shown.map((task) => (
        <p
          key={task.key}
          title={task.activity}
          style={{ "--share": `${100 * (task.share ?? 0)}%` }}
        >
          <span class="ii-clip">
            {task.activity ? `${task.label}: ${task.activity}` : task.label}…
          </span>
          <Cancel store={store} task={task} />
        </p>
      ))}
    </div>
  );
}
