/** The anywidget. The document is a trait, so it shows while the kernel is busy. */
import { strFromU8, strToU8, unzlibSync } from "fflate";
import { mount } from "../views/app";
import type { Edit } from "../views/document";
import type { Doc } from "../views/schema";
import { exportOffline } from "./offline";
import { followOutputs, type Manager } from "./outputs";
import { hasKernel, savedCopy } from "./saved";
import { flushBeforeSaves } from "./saving";
import { isolated } from "./styles";

interface Model {
  get(name: "_document" | "_id"): string;
  send(request: Edit): void;
  on(event: string, listener: (patch: string) => void): void;
  off(event: string, listener: (patch: string) => void): void;
  /** Only Jupyter's front ends have one. */
  widget_manager?: Manager & {
    get_model?(id: string): Promise<Connection>;
    kernel?: Kernel | null;
  };
}

interface Connection {
  comm_live?: boolean;
}

interface Kernel {
  disposed?: { connect(slot: () => void): void; disconnect(slot: () => void): void };
}

/** A patch comes as zlib in base64. */
const unpacked = (patch: string) => strFromU8(unzlibSync(strToU8(atob(patch), true)));

/** With Ctrl or Cmd, these keys edit or move in a field. */
const EDITING = /^([acvxyz]|Arrow.*|Home|End|Backspace|Delete)$/i;

/** JupyterLab takes the arrows and the letters for itself, unless the focused element opts out. */
function shareKeys(el: HTMLElement, signal: AbortSignal): void {
  function decide({ target, key, ctrlKey, metaKey, altKey }: KeyboardEvent) {
    if (!(target instanceof Element) || !el.contains(target)) return;
    // AltGr, which types characters, is reported as Ctrl and Alt.
    const forTheHost = (ctrlKey || metaKey) && !altKey && !EDITING.test(key);
    if (forTheHost) target.removeAttribute("data-lm-suppress-shortcuts");
    else target.setAttribute("data-lm-suppress-shortcuts", "true");
  }
  window.addEventListener("keydown", decide, { capture: true, signal });
}

/** What each widget last showed. The trait has only its first document. */
const lastShown = new Map<string, Doc>();

export const widget = {
  async render({ model, el }: { model: Model; el: HTMLElement }) {
    const id = model.get("_id");
    const manager = model.widget_manager;
    const connection = await manager?.get_model?.(id).catch(() => undefined);
    const isConnected = () => connection?.comm_live !== false;
    // A widget that was restored from a saved notebook leaves the place to the static copy.
    el.setAttribute(isConnected() ? "data-ii-live" : "data-ii-restored", id);

    const lose = () => connect(false);
    function connect(connected: boolean) {
      store.connect(connected, connected ? undefined : savedCopy(id));
      if (!connected) flushed();
    }
    function send(request: Edit) {
      try {
        model.send(request);
      } catch {
        queueMicrotask(lose);
      }
    }
    const first = lastShown.get(id) ?? JSON.parse(model.get("_document"));
    const view = mount(isolated(el, "notebook"), first, { send, exportOffline });
    const { store } = view;

    // The static copy follows an edit only after a pause, so a save asks for it at once.
    let copied = store.doc.revision;
    const waiting: (() => void)[] = [];
    function flushed() {
      copied = store.doc.revision;
      for (const done of waiting.splice(0)) done();
    }
    const stopFlushing = flushBeforeSaves(manager?.context, () => {
      if (!store.live || (store.isSettled && copied === store.doc.revision)) return undefined;
      store.edit({ edit: "flush" });
      return new Promise((done) => waiting.push(done));
    });
    function receive(patch: string) {
      const wasFlushing = store.awaited("flush");
      store.receive(JSON.parse(unpacked(patch)));
      if (wasFlushing && !store.awaited("flush")) flushed();
    }

    function follow() {
      hasKernel.set(id, isConnected());
      connect(isConnected());
    }
    const listeners = Object.entries({
      "msg:custom": receive,
      comm_live_update: follow,
      "comm:close": lose,
    });
    for (const [event, listener] of listeners) model.on(event, listener);
    const ended = manager?.kernel?.disposed;
    ended?.connect(lose);
    follow();
    const shown = new AbortController();
    shareKeys(el, shown.signal);
    if (isConnected() && followOutputs(manager)) send({ edit: "copy" });
    return () => {
      lastShown.set(id, store.shown);
      for (const [event, listener] of listeners) model.off(event, listener);
      ended?.disconnect(lose);
      stopFlushing();
      flushed();
      shown.abort();
      view.dispose();
    };
  },
};
