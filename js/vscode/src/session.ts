/** The analysis of one file, or the comparison of two, kept up to date. It may have a panel. */
import { resolve } from "node:path";
import * as vscode from "vscode";
import type { Edit } from "../../views/document";
import type { Patch } from "../../views/schema";
import { type Child, Failure, PythonFailure, type Watch } from "./child";
import { deviceWarning, keepingDevices } from "./devices";
import type { MarkBoard } from "./marks";
import { namesOf } from "./names";
import { Panel, plain } from "./panel";
import type { Action, Kept, Problem, Refusal, Status } from "./protocol";
import { type Client, clientId, type Python } from "./python";
import { exportReport } from "./report";
import { Runs } from "./runs";
import { openSettings, settingsFor } from "./settings";
import { Watcher } from "./watcher";

/** Findings are worked out again only when a drag has paused. */
const SETTLE_MS = 300;

export interface Surroundings {
  python: Python;
  marks: MarkBoard;
  /** The folder that holds the page's script and style. */
  dist: vscode.Uri;
  /** Tells of a failure that has no panel to show in. */
  warn(failure: PythonFailure): void;
  /** A run of the model has begun or ended. */
  runsChanged(): void;
  /** Keeps the dashboard's state over a reload of the window. */
  remember(kept: Kept): void;
}

export class Session implements Client, vscode.Disposable {
  readonly id = clientId();
  panel: Panel | undefined;
  /** Settles when the latest refresh has. It is false if that failed. */
  opened = Promise.resolve(false);
  /** Whether the latest compile has told which files it read. One that fails does not. */
  knowsReads = false;
  readonly runs: Runs;

  /** The child in which this view is open. */
  private child: Child | undefined;
  /** The child that was last asked to open it, which may be at it still. */
  private asked: Child | undefined;
  private running: AbortController | undefined;
  private watchers: Watcher[] = [];
  /** The headers and data files of the last compile that finished. */
  private reads: string[] = [];
  private settling: NodeJS.Timeout | undefined;
  private settings = "";
  /** The source no longer compiles, so the marks of the older analysis would mislead. */
  private broken = false;
  /** The device file or a setting has changed, and the refresh waits for a run to end. */
  private outdated = false;
  /** The device file's error, while the last good device stands in for it. */
  private deviceProblem: Problem | null = null;
  /** The page sends no other edit until it has the answer to this one. */
  private unanswered: Edit | undefined;

  constructor(
    readonly files: [string] | [string, string],
    private readonly around: Surroundings,
    /** The dashboard's state, kept here so that it outlives the child. */
    public kept: Kept,
  ) {
    around.python.add(this);
    this.runs = new Runs({
      title: this.title,
      isVisible: () => this.panel?.view.visible ?? false,
      show: (block) => this.panel?.scrollTo({ tab: "overview", block }),
      cards: async () => (await this.analyzed()).request("cards", { view: this.id }),
      edit: (edit) => this.edit(edit),
      changed: () => {
        around.runsChanged();
        if (this.outdated) this.refreshAfterRuns();
      },
    });
  }

  get title(): string {
    return namesOf(this.files).join(" → ");
  }

  attach(view: vscode.WebviewPanel): void {
    const { dist, python } = this.around;
    this.panel = new Panel(view, dist, this.files, python.folder, {
      loaded: () => this.child && this.edit({ edit: "sync" }),
      edit: (edit) => (edit.edit === "export" ? this.exportFromPage(edit) : this.edit(edit)),
      act: (action) => this.act(action),
      replacing: (file, text) => keepingDevices(python, this.id, file, text),
      locate: async (choice) =>
        (await this.child?.request("locate", { view: this.id, choice })) ?? null,
    });
    this.refresh();
  }

  detach(): void {
    this.panel = this.unanswered = undefined;
  }

  refresh(): void {
    this.outdated = false;
    this.running?.abort();
    const running = new AbortController();
    this.running = running;
    const title = `${this.files[1] ? "Comparing" : "Analyzing"} ${this.title}`;
    const options = { location: vscode.ProgressLocation.Window, title };
    this.opened = Promise.resolve(
      vscode.window.withProgress(options, async (bar) => {
        const progress = (detail: string) => {
          if (running.signal.aborted) return;
          bar.report({ message: detail });
          this.panel?.show({ tone: "busy", title, detail, actions: ["cancel"] });
        };
        try {
          progress(this.child ? "" : "starting Python");
          await this.open({ signal: running.signal, progress });
          return true;
        } catch (error) {
          if (!running.signal.aborted) this.fail(error);
          return false;
        } finally {
          if (this.running === running) this.running = undefined;
        }
      }),
    );
  }

  /** Refreshes if a setting that says how to compile has changed. */
  followSettings(): void {
    const now = settingsFor(this.files[0], this.around.python.folder);
    if (JSON.stringify(now) !== this.settings) this.refreshAfterRuns();
  }

  cancel(): void {
    this.runs.stop();
    if (!this.running) return;
    this.running.abort();
    this.panel?.show({ tone: "idle", title: "Cancelled", actions: ["retry"] });
  }

  /** An edit that finds no child waits for the next one. */
  async edit(edit: Edit): Promise<void> {
    if ("id" in edit) this.unanswered = edit;
    try {
      const after = await this.child?.request("edit", { view: this.id, edit });
      if (after) this.keep(after);
      this.inspectSoon();
    } catch (error) {
      if (error instanceof Failure) this.fail(error);
    }
  }

  /** If the report is not of the source as the editor shows it, the result says what it is of. */
  async export(file: string, watch: Watch): Promise<string | undefined> {
    while (this.running) await this.opened;
    const isCurrent = await this.opened;
    if (!this.child) throw new Error(`There is no analysis of ${this.title} to export.`);
    await this.child.request("export", { view: this.id, files: [file] }, watch);
    if (!isCurrent) {
      const cause = this.broken ? "has an error" : "has not been analyzed to the end since";
      return `the last good result: ${this.title} ${cause}`;
    }
    if (this.deviceProblem) {
      return `the last good device: ${namesOf([this.deviceProblem.file])} has an error`;
    }
    const unsaved = vscode.workspace.textDocuments.find(
      ({ isDirty, fileName }) => isDirty && [...this.files, ...this.reads].includes(fileName),
    );
    return unsaved && `the result without the unsaved changes to ${namesOf([unsaved.fileName])}`;
  }

  receive(patch: Patch): void {
    if (patch.ack) this.unanswered = undefined;
    else if (!patch.document && !patch.tasks?.length) this.inspectSoon(); // A task has finished.
    this.runs.follow(patch);
    this.panel?.post({ patch });
    this.panel?.follow(patch);
  }

  lost(failure?: PythonFailure): void {
    this.child = undefined;
    this.outdated = false;
    this.runs.lose();
    if (!failure) {
      this.refresh();
      return;
    }
    this.running?.abort();
    this.fail(failure);
  }

  dispose(): void {
    this.running?.abort();
    this.outdated = false;
    this.runs.dispose();
    this.unwatch();
    clearTimeout(this.settling);
    this.asked?.request("close", { view: this.id }).catch(() => {});
    this.child = undefined;
    this.around.marks.delete(this.id);
    this.around.python.remove(this);
  }

  private async open(watch: Required<Watch>): Promise<void> {
    const { id: view, files, around } = this;
    const settings = settingsFor(files[0], around.python.folder);
    this.settings = JSON.stringify(settings);
    const device = settings.device ? [resolve(around.python.folder, `${settings.device}`)] : [];
    this.unwatch();
    this.watch([...files, ...this.reads]);
    this.watchers.push(new Watcher(device, () => this.refreshAfterRuns()));
    this.knowsReads = false;

    const child = await around.python.child();
    this.panel?.load((await child.hello).bundle);
    watch.progress("");
    this.asked = child;
    const shown = this.panel !== undefined;
    const opened = await child.request(
      "open",
      { view, files, settings, shown, ...this.kept },
      watch,
    );
    watch.signal.throwIfAborted();
    const reads = opened.reads.map((file) => vscode.Uri.file(file).fsPath);
    this.watch(reads.filter((file) => !this.reads.includes(file)));
    this.reads = reads;
    this.knowsReads = true;
    const isNew = this.child !== child;
    this.child = child;
    this.broken = false;
    this.keep({ held: opened.held });
    this.deviceProblem = opened.device_problem;
    this.panel?.show(this.deviceProblem && deviceWarning(this.deviceProblem));
    if (isNew && this.unanswered) void this.edit(this.unanswered);
    if (this.panel?.isEmpty) void this.edit({ edit: "sync" });
    await this.inspect();
  }

  /** The child, once it has the analysis of the source as it is now. */
  private async analyzed(): Promise<Child> {
    while (this.running) await this.opened;
    if ((await this.opened) && this.child) return this.child;
    throw new Error(`${this.title} has not been analyzed. Its dashboard says why.`);
  }

  /** A refresh ends the runs, which only a change to the model itself is worth. */
  private refreshAfterRuns(): void {
    this.outdated = true;
    if (!this.runs.isBusy) this.refresh();
  }

  /** The dashboard's button does what the command does. The page still needs an answer. */
  private exportFromPage(edit: Edit): void {
    void this.edit({ ...edit, edit: "open" });
    exportReport(this).catch((error) => vscode.window.showErrorMessage(plain(error)));
  }

  private watch(files: string[]): void {
    this.watchers.push(new Watcher(files, () => this.refresh()));
  }

  private unwatch(): void {
    for (const watcher of this.watchers.splice(0)) watcher.dispose();
  }

  private keep(changed: Partial<Kept>): void {
    this.kept = { ...this.kept, ...changed };
    this.around.remember(this.kept);
  }

  private inspectSoon(): void {
    clearTimeout(this.settling);
    // The dashboard shows whatever would make this fail.
    this.settling = setTimeout(() => this.inspect().catch(() => {}), SETTLE_MS);
  }

  private async inspect(): Promise<void> {
    const { child } = this;
    const found = await child?.request("inspect", { view: this.id });
    if (!found || this.child !== child) return;
    this.keep({ choices: found.choices });
    if (this.deviceProblem) found.problems.push(this.deviceProblem);
    if (!this.broken) this.around.marks.set(this.id, found);
  }

  private fail(error: unknown): void {
    this.panel?.show(this.statusOf(error));
    if (error instanceof PythonFailure && !this.panel) this.around.warn(error);
    if (!(error instanceof Failure) || !error.refusal.problems) return;
    this.broken = true;
    this.around.marks.set(this.id, { problems: error.refusal.problems, lenses: [] });
  }

  private statusOf(error: unknown): Status {
    if (error instanceof PythonFailure) {
      const { message: title, advice: detail, log } = error;
      return { tone: "failed", title, detail, log, actions: ["retry", "python"] };
    }
    const { message, log, problems, can_triage }: Refusal =
      error instanceof Failure ? error.refusal : { message: String(error) };
    const next = problems?.some(({ line }) => line) ? "problems" : "settings";
    return {
      tone: "failed",
      title: `${this.title} could not be ${this.files[1] ? "compared" : "analyzed"}`,
      detail: message,
      log,
      actions: can_triage ? ["triage", "retry", next] : ["retry", next],
    };
  }

  /** A refresh or Cancel ends it, as they end an analysis. */
  private async triage(): Promise<void> {
    const { panel, asked } = this;
    const failed = panel?.status;
    if (!failed || !asked) return;
    this.running?.abort();
    const running = new AbortController();
    this.running = running;
    const { signal } = running;
    const title = `Listing the blockers of ${this.title}`;
    const progress = (detail: string) => {
      if (!signal.aborted) panel.show({ tone: "busy", title, detail, actions: ["cancel"] });
    };
    try {
      progress("");
      const triage = await asked.request("triage", { view: this.id }, { signal, progress });
      signal.throwIfAborted();
      panel.show({ ...failed, triage, actions: failed.actions.filter((one) => one !== "triage") });
    } catch (error) {
      if (!signal.aborted) this.fail(error);
    } finally {
      if (this.running === running) this.running = undefined;
    }
  }

  private act(action: Action): void {
    const { executeCommand } = vscode.commands;
    if (action === "cancel") this.cancel();
    else if (action === "retry") this.refresh();
    else if (action === "triage") this.opened = this.triage().then(() => false);
    else if (action === "problems") executeCommand("workbench.action.problems.focus");
    else openSettings(this.files[0], action === "python" ? action : undefined);
  }
}
