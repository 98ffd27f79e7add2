/** VS Code's webview. The extension's page loads this bundle from the installed Python package. */
import { type Mounted, mount } from "../views/app";
import { followDoubleClicks } from "../views/blocks/picks";
import type { Patch } from "../views/schema";
import type { Host } from "../views/store";
import { isolated } from "./styles";

interface Receiver {
  (patch: Patch): void;
  /** Opens a tab, and brings one of its blocks into view. */
  scrollTo(tab: string, block: string): void;
}

/** Returns the receiver of patches. A later document keeps the open tab, if it has the same tabs. */
export function webview(main: HTMLElement, host: Host): Receiver {
  let element = main;
  let view: Mounted | undefined;
  let tabs = "";
  let wanted: string | undefined;

  /** The tab may be rebuilt as it opens, so this goes on until no answer is awaited. */
  function scroll(): void {
    if (!wanted) return;
    requestAnimationFrame(() => {
      const block = element.querySelector(`[data-block="${wanted}"]`);
      const { top = 0, bottom = 0 } = block?.getBoundingClientRect() ?? {};
      if (top < 0 || bottom > innerHeight) block?.scrollIntoView();
      if (view?.store.isSettled) wanted = undefined;
    });
  }

  function receive(patch: Patch): void {
    const doc = patch.document;
    if (doc && JSON.stringify(doc.tabs) !== tabs) {
      tabs = JSON.stringify(doc.tabs);
      view?.dispose();
      element = isolated(main, "webview");
      view = mount(element, doc, host);
      followDoubleClicks(element, view.store);
    } else {
      view?.receive(patch);
    }
    scroll();
  }

  return Object.assign(receive, {
    scrollTo(tab: string, block: string) {
      view?.open(tab);
      wanted = block;
      scroll();
    },
  });
}
