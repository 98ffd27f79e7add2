/** The static copy in a notebook's output. It shows only where the live widget does not. */
import { type Mounted, mount } from "../views/app";
import type { Doc } from "../views/schema";
import { exportOffline } from "./offline";
import { isolated } from "./styles";

const POLL_MS = 250;
/** How long a widget gets to appear: in Jupyter's own pages, and in any other. */
const PATIENCE_MS = { jupyter: 10_000, other: 1000 };

/**
 * The widgets that have shown in this page, and whether each still has its kernel. One that does
 * was taken off the page on purpose, so its copy does not take its place.
 */
export const hasKernel = new Map<string, boolean>();

/** The document in the static copy of the widget `id`, if the page has one. */
export function savedCopy(id: string): Doc | undefined {
  const text = document.querySelector(`script[data-ii-copy="${id}"]`)?.textContent;
  return text ? JSON.parse(text) : undefined;
}

/** `element` holds the document of the widget `id`, whose own output is the next one. */
export function saved(element: HTMLElement, id: string): void {
  const inJupyter = document.getElementById("jupyter-config-data") !== null;
  const deadline = performance.now() + PATIENCE_MS[inJupyter ? "jupyter" : "other"];
  const [data, place] = element.children as unknown as [HTMLElement, HTMLElement];
  let view: Mounted | undefined;

  function check() {
    const next = element.closest(".jp-OutputArea-child, .output_area")?.nextElementSibling;
    const style = (next as HTMLElement | null)?.style;
    if (document.querySelector(`[data-ii-live="${id}"]`)) {
      view?.dispose();
      view = undefined;
      place.replaceChildren();
      style?.removeProperty("display");
      // A restart of the kernel may take the widget off the page.
      if (element.isConnected) setTimeout(check, 4 * POLL_MS);
      return;
    }
    const failed =
      next?.querySelector("[data-ii-restored]") ||
      next?.textContent?.includes("Error displaying widget");
    const isDue = hasKernel.has(id) ? !hasKernel.get(id) : performance.now() > deadline;
    if (!view && (failed || isDue)) {
      view = mount(isolated(place, "notebook"), JSON.parse(data.textContent ?? ""), {
        exportOffline,
      });
    }
    if (view) style?.setProperty("display", "none");
    if ((!view && !hasKernel.has(id)) || element.isConnected) setTimeout(check, POLL_MS);
  }
  check();
}
