/**
 * Verify, Benchmark, Tune and Write folder. A command sends the edit that the Overview's button
 * sends, and the status bar follows the task, whichever of the two started it.
 */
import { basename, join } from "node:path";
import * as vscode from "vscode";
import type { Edit } from "../../views/document";
import type { Patch, RunningTask } from "../../views/schema";
import { plain } from "./panel";
import type { Cards } from "./protocol";

/** The keys of the tasks. Each but the last is also the name of its edit and of its card. */
const RUNS = ["verify", "measure", "tune", "write"] as const;
export type Run = (typeof RUNS)[number];

interface Dashboard {
  title: string;
  isVisible(): boolean;
  /** Brings a block of the Overview into view. */
  show(block: string): void;
  cards(): Promise<Cards>;
  edit(edit: Edit): Promise<void>;
  /** A run has begun or ended. */
  changed(): void;
}

export class Runs {
  private readonly items = new Map<Run, vscode.StatusBarItem>();
  /** A command's run says how it ended. A button's does so only if its dashboard is hidden. */
  private readonly commanded = new Set<Run>();

  constructor(private readonly dashboard: Dashboard) {}

  get isBusy(): boolean {
    return this.items.size > 0;
  }

  get isTuning(): boolean {
    return this.items.has("tune");
  }

  async start(run: Run): Promise<void> {
    const { dashboard } = this;
    const { cards, can_write } = await dashboard.cards();
    dashboard.show(run === "write" ? "write" : `${run}-card`);
    if (this.items.has(run)) return;
    let edit: Edit = { edit: run };
    if (run === "write") {
      if (!can_write) throw new Error(`Tune ${dashboard.title} first.`);
      edit = { edit: "write_tuned" };
    } else {
      const { controls, text } = cards[run];
      if (!controls.length) throw new Error(text); // The card says why it cannot run.
      const budgets = controls.find(({ type }) => type === "select");
      if (budgets) {
        edit.value = await pickBudget(budgets.options, String(budgets.value));
        if (edit.value === undefined) return;
      }
    }
    this.commanded.add(run);
    await dashboard.edit(edit);
  }

  /** A tuning keeps its best so far. */
  stop(): void {
    for (const name of this.items.keys()) void this.dashboard.edit({ edit: "cancel", name });
  }

  follow({ tasks, error, document }: Patch): void {
    // A run that ends has a patch of its own, so this document is of a new handler.
    if (document && !tasks?.some(({ key }) => this.items.has(key as Run))) this.lose();
    for (const run of RUNS) {
      const task = tasks?.find(({ key }) => key === run);
      if (task) this.showProgress(run, task);
      else if (this.items.has(run)) this.end(run, error?.message);
    }
  }

  /** The handler is gone, and its tasks with it. */
  lose(): void {
    const text = `The tuning of ${this.dashboard.title} ended with its analysis. Tune resumes it.`;
    if (this.isTuning) vscode.window.showWarningMessage(plain(text));
    this.dispose();
  }

  dispose(): void {
    const { isBusy } = this;
    for (const item of this.items.values()) item.dispose();
    this.items.clear();
    this.commanded.clear();
    if (isBusy) this.dashboard.changed();
  }

  private showProgress(run: Run, { label, activity, share }: RunningTask): void {
    const known = this.items.get(run);
    const item = known ?? vscode.window.createStatusBarItem(vscode.StatusBarAlignment.Left);
    const done = share === undefined ? "" : ` ${Math.round(100 * share)}%`;
    // `$(name)` would be drawn as an icon.
    const text = `${label} ${this.dashboard.title}${done}`.replaceAll("$(", "\\$(");
    item.text = `$(loading~spin) ${text}`;
    item.tooltip = activity;
    if (known) return;
    item.show();
    this.items.set(run, item);
    this.dashboard.changed();
  }

  private end(run: Run, failure?: string): void {
    this.items.get(run)?.dispose();
    this.items.delete(run);
    if (this.commanded.delete(run) || !this.dashboard.isVisible()) {
      const told = failure ? Promise.reject(failure) : this.tell(run);
      told.catch((error) => vscode.window.showErrorMessage(plain(error)));
    }
    this.dashboard.changed();
  }

  private async tell(run: Run): Promise<void> {
    const { showInformationMessage: inform, showWarningMessage: warn } = vscode.window;
    const { cards, can_write, written } = await this.dashboard.cards();
    if (run === "write") {
      if (written && (await inform(plain(`Wrote ${basename(written)}.`), "Open its README"))) {
        await vscode.window.showTextDocument(vscode.Uri.file(join(written, "README.txt")));
      }
      return;
    }
    const { question, answer, trend } = cards[run];
    if (trend === "unknown") return; // It was stopped before it had an answer.
    const text = plain(`${this.dashboard.title}: ${question} ${answer}.`);
    const offers = run === "tune" && can_write ? ["Write folder"] : [];
    if (await (trend === "worse" ? warn : inform)(text, ...offers)) await this.start("write");
  }
}

async function pickBudget(options: [string, string][], now: string): Promise<string | undefined> {
  const items = options.map(([seconds, label]) => ({ seconds, label }));
  const pick = vscode.window.createQuickPick<(typeof items)[number]>();
  pick.title = "Tune: the time budget";
  pick.placeholder = "You can stop at any time, and keep the best so far";
  pick.items = items;
  pick.activeItems = items.filter(({ seconds }) => seconds === now);
  const picked = new Promise<string | undefined>((resolve) => {
    pick.onDidAccept(() => resolve(pick.selectedItems[0]?.seconds));
    pick.onDidHide(() => resolve(undefined));
  });
  pick.show();
  return picked.finally(() => pick.dispose());
}
