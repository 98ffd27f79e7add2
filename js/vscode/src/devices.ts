/** Device files: squiggles with quick fixes while one is edited, and a save that drops no device. */
import { basename, resolve } from "node:path";
import * as vscode from "vscode";
import { PythonFailure } from "./child";
import type { Mistake, Problem, Status } from "./protocol";
import { type Client, clientId, type Python } from "./python";
import { settingsFor } from "./settings";

/** The names that package.json gives the schema to. */
const DEVICE_FILE = /(^|\.)devices?\.json$/;
const TYPING_MS = 300;

export class DeviceChecker implements Client, vscode.CodeActionProvider, vscode.Disposable {
  readonly id = clientId();
  /** These are kept running while a device file of theirs shows. */
  private held = new Set<Python>();
  private timer: NodeJS.Timeout | undefined;
  private readonly found = new WeakMap<vscode.TextDocument, [number, Mistake[]]>();
  private readonly problems = vscode.languages.createDiagnosticCollection("ireeInsight.devices");
  private readonly subscriptions = vscode.Disposable.from(
    this.problems,
    vscode.languages.registerCodeActionsProvider({ scheme: "file", pattern: "**/*.json" }, this),
    vscode.window.onDidChangeVisibleTextEditors(() => this.checkSoon()),
    vscode.workspace.onDidChangeConfiguration(() => this.checkSoon()),
    vscode.workspace.onDidChangeTextDocument(
      ({ document }) => document.fileName.endsWith(".json") && this.checkSoon(),
    ),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => this.problems.delete(uri)),
  );

  constructor(
    private readonly pythonFor: (file: string) => Python,
    private readonly warn: (failure: PythonFailure) => void,
  ) {
    this.checkSoon();
  }

  receive(): void {}

  lost(failure?: PythonFailure): void {
    if (!failure) this.checkSoon();
  }

  provideCodeActions(document: vscode.TextDocument, at: vscode.Range): vscode.CodeAction[] {
    const [version, mistakes = []] = this.found.get(document) ?? [];
    if (version !== document.version) return [];
    return mistakes.flatMap((mistake) => {
      const squiggle = diagnostic(document, mistake);
      if (!squiggle.range.intersection(at)) return [];
      const edit = new vscode.WorkspaceEdit();
      edit.replace(document.uri, squiggle.range, mistake.fix);
      const fix = new vscode.CodeAction(`Change to ${mistake.fix}`, vscode.CodeActionKind.QuickFix);
      return Object.assign(fix, { edit, diagnostics: [squiggle], isPreferred: true });
    });
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.subscriptions.dispose();
  }

  private checkSoon(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.checkAll(), TYPING_MS);
  }

  private checkAll(): void {
    const documents = vscode.window.visibleTextEditors
      .map(({ document }) => document)
      .filter((document) => this.isDeviceFile(document));
    const needed = new Set(documents.map(({ fileName }) => this.pythonFor(fileName)));
    for (const python of this.held) if (!needed.has(python)) python.remove(this);
    for (const python of needed) python.add(this);
    this.held = needed;
    for (const document of documents) void this.check(document);
  }

  private isDeviceFile({ uri, fileName }: vscode.TextDocument): boolean {
    if (uri.scheme !== "file" || !fileName.endsWith(".json")) return false;
    const { folder } = this.pythonFor(fileName);
    const named = resolve(folder, `${settingsFor(fileName, folder).device}`);
    return DEVICE_FILE.test(basename(fileName)) || named === fileName;
  }

  private async check(document: vscode.TextDocument): Promise<void> {
    const { version, uri } = document;
    const text = document.getText();
    let mistakes: Mistake[] = [];
    try {
      const child = await this.pythonFor(document.fileName).child();
      ({ mistakes } = await child.request("check_devices", { text }));
    } catch (error) {
      if (error instanceof PythonFailure && this.held.size) this.warn(error);
    }
    if (document.isClosed || document.version !== version) return;
    this.found.set(document, [version, mistakes]);
    const squiggles = mistakes.map((one) => diagnostic(document, one));
    this.problems.set(uri, squiggles);
  }
}

function diagnostic(document: vscode.TextDocument, mistake: Mistake): vscode.Diagnostic {
  const range = new vscode.Range(
    document.positionAt(mistake.start),
    document.positionAt(mistake.end),
  );
  const { DiagnosticSeverity: Severity } = vscode;
  const severity = mistake.severity === "error" ? Severity.Error : Severity.Warning;
  const source = "IREE Insight";
  return Object.assign(new vscode.Diagnostic(range, mistake.message, severity), { source });
}

export function deviceWarning({ file, message }: Problem): Status {
  const title = `${basename(file)} has an error, so the last good device stays`;
  return { tone: "warning", title, detail: message, actions: ["problems"] };
}

/** What to write over `file`. It asks before it drops a device, and is undefined if cancelled. */
export async function keepingDevices(
  python: Python,
  view: number,
  file: string,
  text: string,
): Promise<string | undefined> {
  const save = await python
    .child()
    .then((child) => child.request("save_devices", { view, files: [file], text }))
    .catch(() => null); // The user has agreed to overwrite the file, and can save with no Python.
  if (!save?.kept) return save?.text ?? text;
  const moved = save.moved.map(
    ([from, to]) => `If you keep them, this dashboard's device ${from} is saved with the ID ${to}.`,
  );
  const answer = await vscode.window.showWarningMessage(
    `${basename(file)} has devices that this dashboard lacks.`,
    { modal: true, detail: [...save.others, ...moved].join("\n") },
    "Keep them",
    "Drop them",
  );
  return answer && (answer === "Keep them" ? save.kept : save.text);
}
