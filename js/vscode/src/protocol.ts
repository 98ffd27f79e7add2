/** The JSON lines of `iree_insight/ui/vscode/server.py`, and the messages of the extension's own page. */
import type { Choice, Edit, Request } from "../../views/document";
import type { CardBlock, Patch, ShownTriage } from "../../views/schema";

export const PROTOCOL = 3;

/** The views, as the installed Python package has them. */
export interface Bundle {
  script: string;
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

/** What a dashboard keeps over a restart of Python and a reload of the window. Only Python reads it. */
export interface Kept {
  /** The state value. */
  choices: Edit[];
  /** The last good device. */
  held?: object | null;
}

/** What a save writes. If the file has `others`, `kept` has them too, with some of our IDs `moved`. */
export interface DeviceSave {
  text: string;
  others: string[];
  moved: [from: number, to: number][];
  kept: string | null;
}

/** The Overview's cards, whether there is a tuning to write, and the folder that was last written. */
export interface Cards {
  cards: Record<"verify" | "measure" | "tune", CardBlock>;
  can_write: boolean;
  written: string;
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
   * `reads` are the other files that the compile depends on. With a `device_problem`, the device is
   * the one that was `held`.
   */
  open: [
    Kept & { view: number; files: string[]; settings: object; shown: boolean },
    { reads: string[]; held: object | null; device_problem: Problem | null },
  ];
  /** The result is null during a drag. `choices` holds the state value, which only Python reads. */
  edit: [{ view: number; edit: Edit }, { choices: Edit[] } | null];
  inspect: [{ view: number }, Marks & { choices: Edit[] }];
  /** This is refused unless the view is of one model. */
  cards: [{ view: number }, Cards];
  /** Lists all that stops the compile with which the view last failed to open. */
  triage: [{ view: number }, ShownTriage];
  /** Writes the report to the one file. */
  export: [{ view: number; files: [string] }, null];
  check_devices: [{ text: string }, { mistakes: Mistake[] }];
  /** For saving `text` as the one file. The result is null if that is no description. */
  save_devices: [{ view: number; files: [string]; text: string }, DeviceSave | null];
  /** Where a row comes from. With no line to go to, the result is its text. */
  locate: [{ view: number; choice: Choice }, Place | { text: string } | null];
  close: [{ view: number }, null];
  cancel: [{ request: number }, null];
}

export type Line =
  | { hello: Hello }
  | { view: number; patch: Patch }
  | { id: number; progress: string }
  | { id: number; result: unknown }
  | { id?: number; error: Refusal };

export type Action = "analyze" | "cancel" | "retry" | "triage" | "problems" | "settings" | "python";

/** A block of a dashboard. */
export interface Target {
  tab: string;
  block: string;
}

/** What the page says in place of the dashboard, or above it. */
export interface Status {
  tone: "busy" | "idle" | "failed" | "warning";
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
  | { goTo: Choice }
  | { save: { name: string; text: string } }
  | { show: { name: string; text: string } }
  | { load: true }
  | { action: Action };
