/** A webview with the extension's page in it. The page may reload at any time, and is then refilled. */
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import * as vscode from "vscode";
import { type Choice, type Edit, lookup } from "../../views/document";
import type { Patch } from "../../views/schema";
import { showListing } from "./listings";
import type { Action, Bundle, FromPage, Place, Status, Target, ToPage } from "./protocol";

const DESCRIPTION_BYTES = 2 ** 20;

interface Owner {
  /** The page is blank, and ready for a whole document. */
  loaded(): void;
  edit(edit: Edit): void;
  act(action: Action): void;
  /** Where a row comes from. With no line to go to, this is its text. */
  locate(choice: Choice): Promise<Place | { text: string } | null>;
  /** What to write when `text` is saved over a file. It is undefined if the user withdraws. */
  replacing(file: string, text: string): Promise<string | undefined>;
}

export class Panel {
  /** Whether the page has yet to be sent a document. */
  isEmpty = true;
  status: Status | null = null;
  private ready = false;
  private closed = false;
  private bundle: Bundle | undefined;
  private target: Target | undefined;

  constructor(
    readonly view: vscode.WebviewPanel,
    private readonly dist: vscode.Uri,
    private readonly files: [string, ...string[]],
    private readonly folder: string,
    private readonly owner: Owner,
  ) {
    view.webview.options = { enableScripts: true, localResourceRoots: [dist] };
    view.webview.onDidReceiveMessage((message: FromPage) =>
      this.receive(message).catch((error) => vscode.window.showErrorMessage(plain(error))),
    );
    view.onDidDispose(() => {
      this.closed = true;
    });
    this.reload();
  }

  /** Views cannot be unloaded, so those of another installation need a new page. */
  load(bundle: Bundle): void {
    const old = this.bundle;
    this.bundle = bundle;
    if (!old) this.post({ bundle });
    else if (old.script !== bundle.script) this.reload();
  }

  show(status: Status | null): void {
    this.status = status;
    this.post({ status });
  }

  post(message: ToPage): void {
    if (!this.ready || this.closed) return;
    if ("patch" in message && message.patch.document) this.isEmpty = false;
    void this.view.webview.postMessage(message);
    if (this.target) this.scrollTo(this.target);
  }

  /** Brings a block into view, once the page has a document. */
  scrollTo(target: Target): void {
    this.target = this.isEmpty ? target : undefined;
    if (!this.isEmpty) this.post({ scrollTo: target });
  }

  /** An editor that shows the selected row's file goes to its line. The focus stays here. */
  follow({ selection, excerpts }: Patch): void {
    const origin = selection?.origin_id;
    const { file, line = null } = (excerpts && lookup(excerpts.sources, origin)) ?? {};
    if (file && editorOf(this.find(file))) void this.reveal({ file, line }, true);
  }

  /** No text of the user's is in the page. plotly needs inline styles. */
  private reload(): void {
    const { webview } = this.view;
    const nonce = randomBytes(16).toString("base64");
    const url = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.dist, name));
    const policy = [
      "default-src 'none'",
      `script-src 'nonce-${nonce}'`,
      `style-src ${webview.cspSource} 'unsafe-inline'`,
      "img-src data:",
      "base-uri 'none'",
      "form-action 'none'",
    ];
    this.ready = false;
    webview.html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
<link rel="stylesheet" href="${url("page.css")}">
</head>
<body><aside hidden></aside><main></main><script nonce="${nonce}" src="${url("page.js")}"></script></body>
</html>`;
  }

  private async receive(message: FromPage): Promise<void> {
    if ("request" in message) this.owner.edit(message.request);
    else if ("action" in message) this.owner.act(message.action);
    else if ("reveal" in message) await this.reveal(message.reveal);
    else if ("goTo" in message) await this.goTo(message.goTo);
    else if ("save" in message) await this.save(message.save.name, message.save.text);
    else if ("show" in message) await showListing(message.show, this.otherColumn);
    else if ("load" in message) await this.loadFile();
    else {
      this.ready = this.isEmpty = true;
      this.post({ files: this.files });
      if (this.bundle) this.post({ bundle: this.bundle });
      this.post({ status: this.status });
      this.owner.loaded();
    }
  }

  private get otherColumn(): vscode.ViewColumn {
    const { One, Beside } = vscode.ViewColumn;
    return this.view.viewColumn === One ? Beside : One;
  }

  private async reveal({ file, line }: Place, preserveFocus = false): Promise<void> {
    const path = this.find(file);
    if (!path) throw new Error(`${file} was not found.`);
    const at = new vscode.Position(Math.max((line ?? 1) - 1, 0), 0);
    await vscode.window.showTextDocument(vscode.Uri.file(path), {
      viewColumn: editorOf(path)?.viewColumn ?? this.otherColumn,
      selection: new vscode.Range(at, at),
      preserveFocus,
    });
  }

  private async goTo(choice: Choice): Promise<void> {
    const found = await this.owner.locate(choice);
    const name = (choice.source ?? "source").replace(/[\\/]/g, "∕"); // A node's name is no path.
    if (!found) vscode.window.showInformationMessage("This has no source on this machine.");
    else if ("file" in found) await this.reveal(found);
    else await showListing({ name, ...found }, this.otherColumn);
  }

  /** A saved analysis may come from another machine, so the name alone is tried too. */
  private find(file: string): string | undefined {
    const folders = [...this.files.map((one) => dirname(one)), this.folder];
    return [file, basename(file)]
      .flatMap((name) => folders.map((folder) => resolve(folder, name)))
      .find((one) => existsSync(one));
  }

  private async save(name: string, text: string): Promise<void> {
    const defaultUri = vscode.Uri.file(join(dirname(this.files[0]), basename(name)));
    const uri = await vscode.window.showSaveDialog({ defaultUri });
    if (!uri) return;
    const kept = uri.scheme === "file" ? await this.owner.replacing(uri.fsPath, text) : text;
    if (kept !== undefined) await vscode.workspace.fs.writeFile(uri, Buffer.from(kept));
  }

  /** The page's own file picker would show the browser's machine, and not the one that we save to. */
  private async loadFile(): Promise<void> {
    const answer = await vscode.window.showOpenDialog({
      title: "Load a device description",
      defaultUri: vscode.Uri.file(dirname(this.files[0])),
      filters: { "Device descriptions": ["json", "mlir"] },
    });
    const [picked] = answer ?? [];
    if (!picked) return;
    const name = basename(picked.path);
    const { size } = await vscode.workspace.fs.stat(picked);
    if (size > DESCRIPTION_BYTES) throw new Error(`${name}: a description may take 1 MiB at most.`);
    const content = Buffer.from(await vscode.workspace.fs.readFile(picked));
    this.post({ loaded: [name, content.toString("base64")] });
  }
}

function editorOf(path: string | undefined): vscode.TextEditor | undefined {
  return vscode.window.visibleTextEditors.find(({ document }) => document.uri.fsPath === path);
}

/** A notification turns `[text](command:…)` into a link, which a name in a model must not get. */
export function plain(cause: unknown): string {
  return (cause instanceof Error ? cause.message : String(cause)).replaceAll("](", "] (");
}
