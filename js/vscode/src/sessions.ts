/** The window's sessions. One lasts while it has a panel, or while its matrix code is open. */
import { dirname } from "node:path";
import * as vscode from "vscode";
import type { PythonFailure } from "./child";
import { DeviceChecker } from "./devices";
import { onDidPickInterpreter } from "./interpreter";
import { MarkBoard } from "./marks";
import { DASHBOARD, type Memory } from "./memory";
import { plain } from "./panel";
import { Python } from "./python";
import { Session, type Surroundings } from "./session";
import { codeLensMode, openSettings, SECTION } from "./settings";

/** The open tab and the scroll position live in the page. */
export const PANEL_OPTIONS = { retainContextWhenHidden: true, enableFindWidget: true };

const MODEL = /\.(onnx|pt2|mlir|mlirbc)$/i;
const C_SOURCE = /\.(c|cc|cpp|cxx)$/i;
const C_HEADERS = "**/*.{h,hh,hpp,hxx,inl,inc,ipp,tpp}";
const MATRIX_CODE = /\bmatrix_type\b|\b__builtin_matrix_/;

export class Sessions {
  readonly all = new Set<Session>();
  readonly log = vscode.window.createOutputChannel("IREE Insight");
  private readonly pythons = new Map<string, Python>();
  private readonly marks = new MarkBoard();
  private readonly warned = new Set<string>();
  private readonly headers = vscode.workspace.createFileSystemWatcher(C_HEADERS);
  private readonly subscriptions = vscode.Disposable.from(
    this.log,
    this.marks,
    this.headers,
    new DeviceChecker(
      (file) => this.pythonFor(file),
      (failure) => this.warn("Device files cannot be checked for misspelt keys", failure),
    ),
    this.headers.onDidCreate(() => this.followHeaders()),
    this.headers.onDidChange(() => this.followHeaders()),
    onDidPickInterpreter(() => this.followInterpreter()),
    vscode.window.onDidChangeVisibleTextEditors(() => this.followEditors()),
    vscode.window.tabGroups.onDidChangeTabs(({ closed }) => closed.length && this.followEditors()),
    vscode.workspace.onDidSaveTextDocument(() => this.followEditors()),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (!event.affectsConfiguration(SECTION)) return;
      if (event.affectsConfiguration(`${SECTION}.python`)) this.followInterpreter();
      for (const session of this.all) session.followSettings();
      this.followEditors();
    }),
  );

  constructor(
    private readonly dist: vscode.Uri,
    private readonly memory: Memory,
  ) {
    this.followEditors();
  }

  /** The one whose dashboard has the focus. */
  get active(): Session | undefined {
    return [...this.all].find((session) => session.panel?.view.active);
  }

  find(files: string[]): Session | undefined {
    return [...this.all].find((one) => JSON.stringify(one.files) === JSON.stringify(files));
  }

  /** Brings the dashboard of these files into view, and opens it if there is none. */
  show(files: Session["files"], viewColumn = this.dashboardColumn()): Session {
    const found = this.find(files);
    if (found?.panel) {
      found.panel.view.reveal(undefined, false);
      return found;
    }
    // No call wakes a restored tab that has yet to show, so a new one takes its place.
    const asleep = this.memory.find(files)?.tab;
    const column = asleep?.group.viewColumn ?? viewColumn;
    const view = vscode.window.createWebviewPanel(DASHBOARD, "", column, PANEL_OPTIONS);
    const session = this.adopt(view, files);
    if (asleep) void vscode.window.tabGroups.close(asleep, true);
    return session;
  }

  /** Fills a panel that VS Code has made or restored. */
  adopt(view: vscode.WebviewPanel, files: Session["files"]): Session {
    const found = this.find(files);
    const session = found && !found.panel ? found : this.create(files);
    const title = this.memory.get(files)?.title ?? this.titleOf(session);
    if (view.viewType === DASHBOARD) view.title = title;
    this.memory.keep({ files, title, ...session.kept });
    view.onDidChangeViewState(() => this.setContext());
    view.onDidDispose(() => {
      session.detach();
      this.setContext();
      this.followEditors();
    });
    session.attach(view);
    this.setContext();
    return session;
  }

  restart(): void {
    this.warned.clear();
    for (const python of this.pythons.values()) python.restart();
  }

  async stop(): Promise<void> {
    this.subscriptions.dispose();
    await Promise.all([...this.pythons.values()].map((python) => python.stop()));
  }

  /** For the `when` clauses of package.json. */
  private setContext(): void {
    const { files = [], runs } = this.active ?? {};
    const context = {
      comparing: files.length === 2,
      model: files.length === 1 && MODEL.test(files[0] ?? ""),
      tuning: runs?.isTuning ?? false,
    };
    for (const [name, value] of Object.entries(context)) {
      vscode.commands.executeCommand("setContext", `ireeInsight.${name}`, value);
    }
  }

  private pythonFor(file: string): Python {
    const home = vscode.workspace.getWorkspaceFolder(vscode.Uri.file(file));
    const folder = (home ?? vscode.workspace.workspaceFolders?.[0])?.uri.fsPath ?? dirname(file);
    const python = this.pythons.get(folder) ?? new Python(folder, (text) => this.log.append(text));
    this.pythons.set(folder, python);
    return python;
  }

  private create(files: Session["files"]): Session {
    const { marks, dist, memory } = this;
    const around: Surroundings = {
      python: this.pythonFor(files[0]),
      marks,
      dist,
      warn: (failure) => this.warn("Matrix costs cannot be shown", failure),
      runsChanged: () => this.setContext(),
      remember(kept) {
        const entry = memory.get(files);
        if (entry) memory.keep({ ...entry, ...kept });
      },
    };
    const { choices = [], held } = memory.get(files) ?? {};
    const session = new Session(files, around, { choices, held });
    this.all.add(session);
    return session;
  }

  /** No two dashboards have one title. */
  private titleOf({ title, files }: Session): string {
    const paths = files.map((file) => vscode.workspace.asRelativePath(file)).join(" → ");
    const titles = [title, paths, files.join(" → ")].map((one) => `Insight: ${one}`);
    return titles.find((one) => !this.memory.isTaken(one, files)) ?? title;
  }

  /** A compile that failed may have lacked any header. */
  private followHeaders(): void {
    for (const session of this.all) {
      const isC = session.files.some((file) => C_SOURCE.test(file));
      if (isC && !session.knowsReads) session.refresh();
    }
  }

  /** Dashboards gather in one group, beside the source. */
  private dashboardColumn(): vscode.ViewColumn {
    const views = [...this.all].flatMap(({ panel }) => panel?.view ?? []);
    const column = views.find((view) => view.viewType === DASHBOARD)?.viewColumn;
    const { Active, Beside } = vscode.ViewColumn;
    return column ?? (vscode.window.activeTextEditor ? Beside : Active);
  }

  private followInterpreter(): void {
    for (const python of this.pythons.values()) void python.followInterpreter();
  }

  private followEditors(): void {
    this.memory.prune((files) => this.find(files)?.panel !== undefined);
    const inTabs = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .flatMap(({ input }) => (input instanceof vscode.TabInputText ? input.uri.toString() : []));
    const wanted = vscode.workspace.textDocuments
      .filter(({ uri }) => uri.scheme === "file" && inTabs.includes(uri.toString()))
      .filter(({ uri, fileName }) => C_SOURCE.test(fileName) && codeLensMode(uri) === "auto")
      .filter((document) => MATRIX_CODE.test(document.getText()))
      .map(({ fileName }) => fileName);
    for (const session of this.all) {
      const [file, other] = session.files;
      if (session.panel || (!other && wanted.includes(file))) continue;
      this.all.delete(session);
      session.dispose();
    }
    for (const file of wanted) if (!this.find([file])) this.create([file]).refresh();
  }

  /** Once, since the user has only opened a file. */
  private async warn(effect: string, { message, advice }: PythonFailure): Promise<void> {
    if (this.warned.has(message)) return;
    this.warned.add(message);
    const text = plain(`${effect}. ${message}. ${advice}`);
    if (await vscode.window.showWarningMessage(text, "Open settings")) {
      openSettings(vscode.window.activeTextEditor?.document.fileName ?? "/", "python");
    }
  }
}
