/** The entry point. VS Code does not load it in an untrusted workspace: see package.json. */
import * as vscode from "vscode";
import { registerCommands } from "./commands";
import { registerListings } from "./listings";
import { DASHBOARD, Memory, MODEL_EDITOR, SAVED_EDITOR } from "./memory";
import { offerDashboard } from "./offer";
import type { Session } from "./session";
import { PANEL_OPTIONS, Sessions } from "./sessions";

let running: Sessions | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const dist = vscode.Uri.joinPath(context.extensionUri, "dist");
  const sessions = new Sessions(dist, new Memory(context.workspaceState));
  running = sessions;
  context.subscriptions.push(
    registerListings(),
    ...registerCommands(sessions),
    registerEditor(SAVED_EDITOR, (view, file) => sessions.adopt(view, [file])),
    registerEditor(MODEL_EDITOR, (view, file) => offerDashboard(view, file, dist, sessions)),
    vscode.window.registerWebviewPanelSerializer(DASHBOARD, {
      async deserializeWebviewPanel(view, state?: { files: Session["files"] }) {
        if (state && !sessions.find(state.files)?.panel) sessions.adopt(view, state.files);
        else view.dispose();
      },
    }),
  );
}

function registerEditor(
  viewType: string,
  fill: (view: vscode.WebviewPanel, file: string) => void,
): vscode.Disposable {
  const provider: vscode.CustomReadonlyEditorProvider = {
    openCustomDocument(uri) {
      if (uri.scheme !== "file") throw new Error("IREE Insight reads only files that are on disk.");
      return { uri, dispose() {} };
    },
    resolveCustomEditor({ uri }, view) {
      fill(view, uri.fsPath);
    },
  };
  const options = { webviewOptions: PANEL_OPTIONS };
  return vscode.window.registerCustomEditorProvider(viewType, provider, options);
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
