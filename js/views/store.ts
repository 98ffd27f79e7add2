/** A dashboard's state, and its conversation with the handler. It knows no host and no DOM. */

import { applyPatch, type Choice, type Edit, type Request, type Selection } from "./document";
import { save } from "./save";
import type { Doc, Excerpts, Failure, Patch, Tab } from "./schema";

/** All that a host provides. With no `send`, the dashboard is read-only. */
export interface Host {
  send?(request: Request): void;
  /** Shows a line of the user's source, where the host has an editor. */
  reveal?(file: string, line: number): void;
  /** Goes to the source of a row, whether or not the dashboard has its excerpt. */
  goTo?(choice: Choice): void;
  /** Opens text in an editor, as a read-only document of this name. */
  show?(name: string, text: string): void;
  /** Writes a file for the user, where the host allows no download. */
  save?(name: string, text: string): void;
  /** Lets the user pick a file where `save` writes. `take` gets its name, and its bytes in base64. */
  load?(take: (file: [string, string]) => void): void;
  /** Saves a document as a report, where the host can do so with no handler. */
  exportOffline?(doc: Doc): void;
}

/** A failure stays on show through these, and goes with the next other edit that succeeds. */
const ONLY_LOOKING = ["open", "select", "sync", "ui", "export", "python", "triage", "flush"];
/** No figure waits for these. */
const QUIET = ["select", "sync", "ui", "flush"];

export function holds(tab: Tab, part: string): boolean {
  return tab.id === part || !!tab.views?.some(([id]) => id === part);
}

export class Store {
  selection: Selection;
  failure: Failure | undefined;
  lateExcerpts: Excerpts | undefined;
  /** The lines of "Copy as Python", until they are closed or an edit outdates them. */
  python: string | undefined;
  connected = true;
  /** Whether the last patch answered a step of a slider. */
  sliding = false;
  onChange = () => {};

  private readonly client = Math.random().toString(36).slice(2);
  private readonly ui: Map<string, unknown>;
  private sent = 0;
  /** The revision at which the figures last changed. */
  private changed = 0;
  private inFlight: Request | undefined;
  private readonly queue = new Map<string, Edit>();

  constructor(
    public doc: Doc,
    readonly host: Host,
  ) {
    this.selection = doc.selection;
    this.ui = new Map(Object.entries(doc.ui ?? {}));
  }

  /** The id of the part that shows: a tab, or one of the views of a tab. */
  get tab(): string {
    const { tabs } = this.doc;
    const wanted = this.ui.get("tab") as string;
    return tabs.some((tab) => holds(tab, wanted)) ? wanted : (tabs[0]?.id ?? "");
  }

  /** The document, with the selection and the views' state as they are now. */
  get shown(): Doc {
    return { ...this.doc, selection: this.selection, ui: Object.fromEntries(this.ui) };
  }

  get isSettled(): boolean {
    return !this.pending().length;
  }

  /** What a view has kept under `key`, such as a table's sort. */
  recall<T>(key: string): T | undefined {
    return this.ui.get(key) as T | undefined;
  }

  /** Keeps a JSON value through changes of tab, reloads and exports. `null` forgets it. */
  remember(key: string, value: unknown): void {
    if (value === null || value === undefined) this.ui.delete(key);
    else this.ui.set(key, value);
    this.edit({ edit: "ui", name: key, value: value ?? null });
  }

  get live(): boolean {
    return this.doc.live && this.connected && this.host.send !== undefined;
  }

  /** Whether the figures on show are waiting for an answer. */
  get busy(): boolean {
    return this.pending().some(({ edit }) => !QUIET.includes(edit));
  }

  /** The edit of this kind and name that has not been answered yet, if any. */
  awaited(edit: string, name?: string): Edit | undefined {
    return this.pending().findLast((other) => other.edit === edit && other.name === name);
  }

  /** One edit is in flight at a time, and of the rest only a control's latest is kept. */
  edit(edit: Edit): void {
    if (!this.live) return;
    const key = JSON.stringify([edit.edit, edit.name]);
    if (edit.edit === "flush") this.queue.delete(key); // It must follow every edit so far.
    this.queue.set(key, edit);
    this.flush();
    this.onChange();
  }

  /** Tells the handler which tab shows, and gets the whole document if a patch was missed. */
  sync(): void {
    this.edit({ edit: "sync" });
  }

  open(tab: string): void {
    this.ui.set("tab", tab);
    if (this.doc.stale.includes(tab)) this.edit({ edit: "open" });
    this.remember("tab", tab);
    this.onChange();
  }

  select(choice: Choice): void {
    const entries = Object.entries({ ...this.selection, ...choice });
    this.selection = Object.fromEntries(
      entries.filter((entry): entry is [string, string] => entry[1] !== null),
    );
    this.edit({ edit: "select", value: this.selection });
    this.onChange();
  }

  /**
   * Edits that were on their way when the connection went are dropped. A `report` has every tab
   * and detail, so it takes the document's place then, unless it lacks the last change.
   */
  connect(connected: boolean, report?: Doc): void {
    if (connected === this.connected) return;
    if (report && report.revision >= this.changed) {
      this.doc = { ...report, live: false, revision: -1 };
    } else if (connected) {
      this.doc = { ...this.doc, live: true };
    }
    this.connected = connected;
    this.inFlight = undefined;
    this.queue.clear();
    this.sync();
    this.onChange();
  }

  closePython(): void {
    this.python = undefined;
    this.onChange();
  }

  dismiss(): void {
    this.failure = undefined;
    this.onChange();
  }

  receive(patch: Patch): void {
    const answered = patch.ack === this.inFlight?.id ? this.inFlight : undefined;
    if (answered) this.inFlight = undefined;
    this.sliding = answered?.sliding ?? false;
    if (patch.document) this.doc = patch.document;
    else if (patch.base === this.doc.revision) this.doc = applyPatch(this.doc, patch);
    else this.sync();

    const isNew = Object.values(patch.parts).some((part) =>
      part.some((b) => typeof b !== "string"),
    );
    if (answered ? !ONLY_LOOKING.includes(answered.edit) : isNew) this.changed = patch.revision;
    const selection = patch.document?.selection ?? patch.selection;
    if (selection && !this.awaited("select")) this.selection = selection;
    if (patch.document) this.adopt(patch.document.ui ?? {});
    this.lateExcerpts = patch.excerpts ?? this.lateExcerpts;
    if (patch.error) this.failure = patch.error;
    else if (answered && !ONLY_LOOKING.includes(answered.edit)) this.failure = undefined;
    if (answered && patch.file) save(this.host, ...patch.file);
    if (answered && patch.python) this.python = patch.python;
    else if (answered && !ONLY_LOOKING.includes(answered.edit)) this.python = undefined;

    const outdated = this.doc.stale.includes(this.tab);
    if (outdated && !this.pending().length) this.edit({ edit: "open" });
    this.flush();
    this.onChange();
  }

  /** Takes the handler's copy of the views' state, except where a newer value is on its way. */
  private adopt(ui: Doc["ui"]): void {
    for (const key of this.ui.keys()) if (!this.awaited("ui", key)) this.ui.delete(key);
    for (const [key, value] of Object.entries(ui)) {
      if (!this.awaited("ui", key)) this.ui.set(key, value);
    }
  }

  private pending(): Edit[] {
    return [...(this.inFlight ? [this.inFlight] : []), ...this.queue.values()];
  }

  private flush(): void {
    const [next] = this.queue;
    if (this.inFlight || !next) return;
    this.queue.delete(next[0]);
    this.inFlight = { ...next[1], id: `${this.client}-${++this.sent}`, tab: this.tab };
    if (this.inFlight.edit === "sync") this.inFlight.value = this.doc.revision;
    this.host.send?.(this.inFlight);
  }
}
