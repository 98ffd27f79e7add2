/** The JSON lines of `iree_insight/ui/vscode/server.py`, and the messages of the extension's own page. */
import type { Edit, Request } from "../../views/document";
import type { Patch, ShownTriage } from "../../views/schema";

export const PROTOCOL = 2;

/** The views, as the installed Python package has them. */
export interface Bundle {
  script: string;
  style: string;
}

export interface Hello {
  protocol: number;
  version: string;
  bundle: Bundle;
}

/** Lines count from 1. A `line` of null stands for the whole file. */
export interface Place {
  file: string;
  line: number | null;
}

export interface Problem extends Place {
  severity: "error" | "finding";
  message: string;
  rule?: string;
  related?: (Place & { message: string })[];
}

export interface Lens extends Place {
  line: number;
  title: string;
  /** What to select in the dashboard. */
  expression: string;
}

export interface Marks {
  problems: Problem[];
  lenses: Lens[];
}

/** In a device file. `fix` is the text to put between the two offsets. */
export interface Mistake {
  start: number;
  end: number;
  severity: "error" | "warning";
  message: string;
  fix: string;
}

export interface Refusal {
  message: string;
  log?: string;
  problems?: Problem[];
  can_triage?: boolean;
}

/** The fields and the result of each method. `view` is the extension's number for a dashboard. */
export interface Methods {
  /**
   * Analyses one file or compares two, in place of what the view held. The user's choices carry
   * over from that, or else from `choices`. If it is `shown`, a patch brings the whole document.
   * `reads` are the other files that the compile depends on.
   */
  open: [
    { view: number; files: string[]; settings: object; choices: Edit[]; shown: boolean },
    { reads: string[] },
  ];
  /** The result is null during a drag. `choices` holds the state value, which only Python reads. */
  edit: [{ view: number; edit: Edit }, { choices: Edit[] } | null];
  inspect: [{ view: number }, Marks & { choices: Edit[] }];
  /** Lists all that stops the compile with which the view last failed to open. */
  triage: [{ view: number }, ShownTriage];
  /** Writes the report to the one file. */
  export: [{ view: number; files: [string] }, null];
  check_devices: [{ text: string }, { mistakes: Mistake[] }];
  /** The devices that saving `text` over the one file would drop, and the text with them in it. */
  merge_devices: [{ files: [string]; text: string }, { others: string[]; text: string } | null];
  close: [{ view: number }, null];
  cancel: [{ request: number }, null];
}

export type Line =
  | { hello: Hello }
  | { view: number; patch: Patch }
  | { id: number; progress: string }
  | { id: number; result: unknown }
  | { id?: number; error: Refusal };

export type Action = "cancel" | "retry" | "triage" | "problems" | "settings" | "python";

/** A block of a dashboard. */
export interface Target {
  tab: string;
  block: string;
}

/** What the page says in place of the dashboard, or above it. */
export interface Status {
  tone: "busy" | "idle" | "failed";
  title: string;
  detail?: string;
  log?: string;
  triage?: ShownTriage;
  actions: Action[];
}

export type ToPage =
  | { files: string[] }
  | { bundle: Bundle }
  | { status: Status | null }
  | { patch: Patch }
  | { scrollTo: Target }
  | { loaded: [name: string, base64: string] };

export type FromPage =
  | { ready: true }
  | { request: Request }
  | { reveal: Place }
  | { save: { name: string; text: string } }
  | { show: { name: string; text: string } }
  | { load: true }
  | { action: Action };
