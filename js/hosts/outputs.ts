/** Applies the kernel's updates to our outputs. JupyterLab does so only until the page is reloaded. */

import type { Saveable } from "./saving";

const MARK = "iree_insight_output";

interface Output {
  data: Record<string, unknown>;
  metadata: Record<string, unknown>;
}

interface Outputs {
  length: number;
  get(at: number): Output;
  set(at: number, output: Output & { output_type: string }): void;
}

interface Message {
  header: { msg_type: string };
  content: Output;
}

type Slot = (kernel: unknown, message: Message) => void;

/** The parts of JupyterLab's widget manager that we use. */
export interface Manager {
  context?: Saveable & { model: { cells: Iterable<{ outputs?: Outputs }> } };
  kernel?: { iopubMessage?: { connect(slot: Slot): void } } | null;
}

const followed = new WeakSet<object>();

/**
 * Follows a kernel until its connection is disposed, since the outputs outlive their widgets.
 * Returns false in a front end that gives no access to its notebook.
 */
export function followOutputs(manager: Manager | undefined): boolean {
  const [context, messages] = [manager?.context, manager?.kernel?.iopubMessage];
  if (!context || !messages) return false;
  if (followed.has(messages)) return true;
  followed.add(messages);

  const apply: Slot = (_kernel, { header, content: { data, metadata } }) => {
    const id = header.msg_type === "update_display_data" && metadata[MARK];
    if (!id) return;
    for (const { outputs } of context.model.cells) {
      for (let at = 0; outputs && at < outputs.length; at++) {
        const old = outputs.get(at);
        if (old.metadata[MARK] === id && old.data["text/html"] !== data["text/html"]) {
          outputs.set(at, { output_type: "display_data", data, metadata });
        }
      }
    }
  };
  messages.connect(apply);
  return true;
}
