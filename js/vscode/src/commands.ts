/** The commands. A menu passes the file that was clicked, and the explorer its selection too. */
import { basename, parse } from "node:path";
import * as vscode from "vscode";
import { SHOW_EXPRESSION } from "./marks";
import { SAVED_EDITOR } from "./memory";
import { plain } from "./panel";
import { exportReport } from "./report";
import type { Run } from "./runs";
import type { Session } from "./session";
import type { Sessions } from "./sessions";

const SUFFIXES = ["onnx", "pt2", "mlir", "mlirbc", "c", "cc", "cpp", "cxx", "ll", "insight"];

export function registerCommands(sessions: Sessions): vscode.Disposable[] {
  async function analyze(given?: unknown): Promise<Session | undefined> {
    const file = inputOf(given) ?? activeInput() ?? (await pick("Analyze"));
    if (!file) return undefined;
    if (/\.insight$/i.test(file)) {
      await vscode.commands.executeCommand("vscode.openWith", vscode.Uri.file(file), SAVED_EDITOR);
      return sessions.find([file]);
    }
    await save([file]);
    const wasShown = sessions.find([file])?.panel !== undefined;
    const session = sessions.show([file]);
    if (wasShown) session.refresh();
    return session;
  }

  async function compare(_clicked?: unknown, selected?: unknown): Promise<void> {
    const [first, second] = Array.isArray(selected) ? selected.map(inputOf) : [];
    const base = first ?? (await pick("Compare: the base", activeInput()));
    const other = base && (second ?? (await pick(`Compare ${basename(base)} with`, base)));
    if (!base || !other) return;
    await save([base, other]);
    sessions.show([base, other]);
  }

  function swap(): void {
    const { files, panel } = sessions.active ?? {};
    if (files?.length !== 2 || !panel) return;
    sessions.show([files[1], files[0]], panel.view.viewColumn);
    panel.view.dispose();
  }

  /** The session that a command is for. One that is up to date is used with no new compile. */
  async function current(given?: unknown): Promise<Session | undefined> {
    // A dashboard's title passes an address of its own, which is no file.
    const clicked = given instanceof vscode.Uri && given.scheme === "file" ? given : undefined;
    if (!clicked && sessions.active) return sessions.active;
    const file = clicked?.fsPath ?? activeInput();
    const shown = [...sessions.all].filter(({ panel }) => panel?.view.visible);
    const beside = file ? sessions.find([file]) : shown.length === 1 ? shown[0] : undefined;
    return beside?.panel ? beside : analyze(clicked);
  }

  async function exportCurrent(): Promise<void> {
    const session = await current();
    if (session) await exportReport(session);
  }

  function starter(run: Run) {
    return async (given?: unknown) => {
      const session = await current(given);
      session?.panel?.view.reveal();
      await session?.runs.start(run);
    };
  }

  function stopTuning(): void {
    const { active } = sessions;
    const tuning = [...sessions.all].filter(({ runs }) => runs.isTuning);
    for (const { runs } of active?.runs.isTuning ? [active] : tuning) runs.stop();
  }

  async function showExpression(id: unknown, expression: unknown): Promise<void> {
    const session = [...sessions.all].find((one) => one.id === id);
    if (!session || !(await sessions.show(session.files).opened)) return;
    await session.edit({ edit: "select", value: { expression } });
    session.panel?.scrollTo({ tab: "expressions", block: "tree" });
  }

  const commands: Record<string, (...given: unknown[]) => unknown> = {
    "ireeInsight.analyze": analyze,
    "ireeInsight.compare": compare,
    // A menu shows no category, so these two have the extension's name in their titles.
    "ireeInsight.menu.analyze": analyze,
    "ireeInsight.menu.compare": compare,
    "ireeInsight.swap": swap,
    "ireeInsight.export": exportCurrent,
    "ireeInsight.verify": starter("verify"),
    "ireeInsight.benchmark": starter("measure"),
    "ireeInsight.tune": starter("tune"),
    "ireeInsight.stop": stopTuning,
    "ireeInsight.writeFolder": starter("write"),
    "ireeInsight.cancel": () => {
      for (const session of sessions.all) session.cancel();
    },
    "ireeInsight.restart": () => sessions.restart(),
    "ireeInsight.log": () => sessions.log.show(),
    [SHOW_EXPRESSION]: showExpression,
  };
  return Object.entries(commands).map(([name, run]) =>
    vscode.commands.registerCommand(name, async (...given) => {
      try {
        await run(...given);
      } catch (error) {
        vscode.window.showErrorMessage(plain(error));
      }
    }),
  );
}

function inputOf(given: unknown): string | undefined {
  if (!(given instanceof vscode.Uri)) return undefined;
  if (given.scheme !== "file") throw new Error("IREE Insight reads only files that are on disk.");
  return given.fsPath;
}

/** From the tab, since a binary model has no text editor. */
function activeInput(): string | undefined {
  const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  const hasFile = input instanceof vscode.TabInputText || input instanceof vscode.TabInputCustom;
  if (!hasFile || input.uri.scheme !== "file") return undefined;
  const { fsPath } = input.uri;
  return SUFFIXES.includes(parse(fsPath).ext.slice(1).toLowerCase()) ? fsPath : undefined;
}

async function pick(title: string, near?: string): Promise<string | undefined> {
  const picked = await vscode.window.showOpenDialog({
    title,
    defaultUri: near ? vscode.Uri.file(near) : undefined,
    filters: { "Models, matrix code and saved analyses": SUFFIXES },
  });
  return inputOf(picked?.[0]);
}

/** The compilers read the disk. */
async function save(files: string[]): Promise<void> {
  for (const document of vscode.workspace.textDocuments) {
    if (document.isDirty && files.includes(document.uri.fsPath)) await document.save();
  }
}
