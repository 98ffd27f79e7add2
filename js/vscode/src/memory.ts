/** What outlasts a reload of the window: the title and the state of each dashboard that has a tab. */
import * as vscode from "vscode";
import type { Kept } from "./protocol";

export const DASHBOARD = "ireeInsight.dashboard";
export const MODEL_EDITOR = "ireeInsight.model";
export const SAVED_EDITOR = "ireeInsight.saved";

interface Entry extends Kept {
  files: string[];
  /** VS Code wakes a restored tab only when it shows. Until then, its title is all that names it. */
  title: string;
}

export class Memory {
  constructor(private readonly store: vscode.Memento) {}

  /** The dashboard of these files, if it still has a tab, awake or not. */
  find(files: string[]): (Entry & { tab: vscode.Tab }) | undefined {
    const entry = this.store.get<Entry>(keyOf(files));
    const tab = entry && tabOf(entry);
    return tab && { ...entry, tab };
  }

  /** Whether a dashboard of other files has this title. */
  isTaken(title: string, files: string[]): boolean {
    return this.entries().some((one) => one.title === title && keyOf(one.files) !== keyOf(files));
  }

  get(files: string[]): Entry | undefined {
    return this.store.get<Entry>(keyOf(files));
  }

  keep(entry: Entry): void {
    void this.store.update(keyOf(entry.files), entry);
  }

  /** Forgets the dashboards that have no tab, unless they are `opening`. */
  prune(opening: (files: string[]) => boolean): void {
    for (const entry of this.entries()) {
      if (tabOf(entry) || opening(entry.files)) continue;
      void this.store.update(keyOf(entry.files), undefined);
    }
  }

  private entries(): Entry[] {
    return this.store.keys().flatMap((key) => this.store.get<Entry>(key) ?? []);
  }
}

function keyOf(files: string[]): string {
  return JSON.stringify(files);
}

function tabOf({ files, title }: Entry): vscode.Tab | undefined {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  return tabs.find(({ input, label }) => {
    // VS Code puts a prefix of its own before a webview's type.
    if (input instanceof vscode.TabInputWebview)
      return input.viewType.endsWith(DASHBOARD) && label === title;
    const isSaved = input instanceof vscode.TabInputCustom && input.viewType === SAVED_EDITOR;
    return isSaved && keyOf([input.uri.fsPath]) === keyOf(files);
  });
}
