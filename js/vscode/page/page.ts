/** The webview's page: the status of the analysis, and below it the views that Python sends. */
import type { webview } from "../../hosts/webview";
import type { ShownBlocker } from "../../views/schema";
import type { Action, Bundle, FromPage, Status, ToPage } from "../src/protocol";

declare function acquireVsCodeApi(): {
  postMessage(message: FromPage): void;
  setState(state: object): void;
};
declare const ireeInsight: { webview: typeof webview };

const LABELS: Record<Action, string> = {
  analyze: "Open the dashboard",
  cancel: "Cancel",
  retry: "Try again",
  triage: "List all blockers",
  problems: "Show problems",
  settings: "Open settings",
  python: "Open settings",
};
const OUTDATED = "The dashboard below is from the last analysis that finished.";

const vscode = acquireVsCodeApi();
const nonce = document.currentScript?.nonce ?? "";
const aside = document.querySelector("aside") as HTMLElement;
const main = document.querySelector("main") as HTMLElement;
let receive: ReturnType<typeof webview> | undefined;
let takeFile: ((file: [string, string]) => void) | undefined;

function make<K extends keyof HTMLElementTagNameMap>(tag: K, ...children: (Node | string)[]) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function load({ script }: Bundle): void {
  document.head.append(Object.assign(make("script", script), { nonce }));
  receive = ireeInsight.webview(main, {
    send: (request) => vscode.postMessage({ request }),
    reveal: (file, line) => vscode.postMessage({ reveal: { file, line } }),
    goTo: (choice) => vscode.postMessage({ goTo: choice }),
    save: (name, text) => vscode.postMessage({ save: { name, text } }),
    show: (name, text) => vscode.postMessage({ show: { name, text } }),
    load(take) {
      takeFile = take;
      vscode.postMessage({ load: true });
    },
  });
}

function blocker({ title, message, details, reproducer }: ShownBlocker): HTMLElement {
  const item = make("li", make("strong", title), make("pre", message), make("p", details));
  if (!reproducer) return item;
  const [name, text] = reproducer;
  const onclick = () => vscode.postMessage({ show: { name, text } });
  item.prepend(Object.assign(make("button", "Open the reproducer"), { onclick }));
  return item;
}

function show(status: Status | null): void {
  // A new activity leaves the Cancel button in place, since the user may be pressing it.
  const goesOn = !aside.hidden && status?.tone === "busy" && aside.dataset.tone === "busy";
  aside.hidden = !status;
  if (!status) return;
  const { tone, title, detail = "", log, triage, actions } = status;
  if (goesOn) {
    aside.querySelector("pre")?.replaceChildren(detail);
    return;
  }
  aside.dataset.tone = tone;
  aside.role = tone === "failed" ? "alert" : "status";
  const buttons = actions.map((action) =>
    Object.assign(make("button", LABELS[action]), {
      onclick: () => vscode.postMessage({ action }),
    }),
  );
  const isOutdated = (tone === "idle" || tone === "failed") && main.hasChildNodes();
  aside.replaceChildren(
    make("h1", title),
    make("pre", detail),
    ...(log ? [make("details", make("summary", "Full log"), make("pre", log))] : []),
    ...(triage ? [make("h2", triage.summary), make("ol", ...triage.blockers.map(blocker))] : []),
    ...(isOutdated ? [make("p", OUTDATED)] : []),
    make("div", ...buttons),
  );
}

window.addEventListener("message", ({ data, origin }: MessageEvent<ToPage>) => {
  if (origin !== window.origin) return; // Any frame of the window can post here.
  if ("patch" in data) receive?.(data.patch);
  else if ("status" in data) show(data.status);
  else if ("scrollTo" in data) receive?.scrollTo(data.scrollTo.tab, data.scrollTo.block);
  else if ("loaded" in data) takeFile?.(data.loaded);
  else if ("bundle" in data) load(data.bundle);
  else if ("files" in data) vscode.setState(data); // VS Code restores the panel from this.
});
vscode.postMessage({ ready: true });
