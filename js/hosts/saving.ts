/** Holds a notebook's save until the static copies have the latest edits. */

/** A save goes ahead after this long, as when the kernel is busy, and is then made once more. */
const PATIENCE_MS = 3000;

export interface Saveable {
  save?(): Promise<void>;
}

/** Brings one copy up to date. It returns nothing if the copy is so already. */
type Flush = () => Promise<void> | undefined;

const flushes = new WeakMap<Saveable, Set<Flush>>();

/** JupyterLab has no hook that a save waits for, so its `save` is wrapped. Returns how to stop. */
export function flushBeforeSaves(context: Saveable | undefined, flush: Flush): () => void {
  if (!context?.save) return () => {};
  const all = flushes.get(context) ?? new Set();
  if (!flushes.has(context)) {
    const save = context.save.bind(context);
    context.save = async () => {
      const due = [...all].flatMap((one) => one() ?? []);
      if (due.length) {
        const flushed = Promise.all(due);
        const late = new Promise<undefined>((done) => setTimeout(done, PATIENCE_MS));
        if (!(await Promise.race([flushed, late]))) void flushed.then(save);
      }
      return save();
    };
  }
  flushes.set(context, all.add(flush));
  return () => all.delete(flush);
}
