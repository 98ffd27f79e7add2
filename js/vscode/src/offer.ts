/** What a click on a binary model opens. A large model compiles for minutes, so this asks first. */
import { basename, dirname } from "node:path";
import type * as vscode from "vscode";
import { Panel } from "./panel";
import type { Sessions } from "./sessions";

export function offerDashboard(
  view: vscode.WebviewPanel,
  file: string,
  dist: vscode.Uri,
  sessions: Sessions,
): void {
  const panel = new Panel(view, dist, [file], dirname(file), {
    loaded() {},
    edit() {},
    act() {
      sessions.show([file], view.viewColumn);
      view.dispose();
    },
    locate: async () => null,
    replacing: async (_file, text) => text,
  });
  const detail =
    "IREE Insight compiles this model, and shows its answers, its time and its memory.";
  panel.show({ tone: "idle", title: basename(file), detail, actions: ["analyze"] });
}
