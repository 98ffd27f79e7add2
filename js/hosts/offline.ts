/** Export with no Python: a document in the page that `markup.py` would have put around it. */
import { save } from "../views/save";
import type { Doc } from "../views/schema";

/** `page` has `slots` for the title, the data and the script, which is the body of `views`. */
export interface Template {
  page: string;
  slots: [title: string, data: string, script: string];
  views: () => unknown;
}

let template: Template | undefined;

export function setTemplate(given: Template): void {
  template = given;
}

export function exportOffline(doc: Doc): void {
  if (!template) return;
  const { page, slots, views } = template;
  const title = doc.parts.header?.find((block) => block.kind === "heading")?.text ?? "Report";
  const source = String(views);
  const texts = [
    title.replaceAll("&", "&amp;").replaceAll("<", "&lt;"),
    JSON.stringify({ ...doc, live: false, tasks: [] }).replaceAll("<", "\\u003c"),
    source.slice(source.indexOf("\n") + 1, source.lastIndexOf("return ")),
  ];
  const filled = page.replace(new RegExp(slots.join("|"), "g"), (slot) => {
    return texts[slots.indexOf(slot)] as string;
  });
  save({}, `${title.replace(/\.[^.]*$/, "")}.html`, filled);
}
