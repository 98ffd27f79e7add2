/** Which row or point is selected in each tab. The selection is shared, and does not say where it was made. */

import { useLayoutEffect } from "preact/hooks";
import { type Choice, SOURCE_FACETS } from "../document";
import type { Store } from "../store";

export interface Pick {
  block: string;
  choice: Choice;
  row?: number;
}

/** The origin that a click set last. Any other in the selection was set by a program. */
const CLICKED = "picked-origin";
const keyOf = (store: Store) => `picked:${store.tab}`;

export function pick(store: Store, picked: Pick): void {
  clicked.set(store, picked.choice);
  store.select(picked.choice);
  store.remember(keyOf(store), picked);
  store.remember(CLICKED, store.selection.origin_id);
}

/** What the last single click chose. */
const clicked = new WeakMap<Store, Choice>();

/**
 * A double click goes to the source of what its first click chose. That click can move the rows,
 * so the second may be on anything.
 */
export function followDoubleClicks(element: HTMLElement, store: Store): void {
  element.addEventListener("mousedown", ({ detail }) => detail < 2 && clicked.delete(store), true);
  function onClick(event: MouseEvent) {
    const choice = clicked.get(store);
    if (event.detail !== 2 || !(choice?.source || choice?.expression)) return;
    event.stopPropagation();
    store.host.goTo?.(choice);
  }
  element.addEventListener("click", onClick, true);
}

function isSetByProgram(store: Store): boolean {
  const { source, origin_id } = store.selection;
  return !!source && (!origin_id || origin_id !== store.recall(CLICKED));
}

/** This tab's pick, for as long as the selection still holds what it chose. */
export function picked(store: Store): Pick | undefined {
  const last = store.recall<Pick>(keyOf(store));
  if (!last || isSetByProgram(store)) return undefined;
  const holds = ([facet, value]: [string, string | null]) =>
    value === null ||
    (SOURCE_FACETS.includes(facet) ? facet in store.selection : store.selection[facet] === value);
  return Object.entries(last.choice).every(holds) ? last : undefined;
}

const showing = new WeakMap<Store, Set<string>>();

/** Tells the panes whether this block shows its pick. A search or a filter may have hidden it. */
export function useShowsPick(store: Store, block: string, shows: boolean): void {
  useLayoutEffect(() => {
    if (!shows) return;
    const blocks = showing.get(store) ?? new Set();
    showing.set(store, blocks.add(block));
    store.onChange();
    return () => {
      blocks.delete(block);
      store.onChange();
    };
  }, [shows, block]);
}

/** The pick that can be seen in this tab, if there is one. */
export function visiblePick(store: Store): Pick | undefined {
  const last = picked(store);
  return last && showing.get(store)?.has(last.block) ? last : undefined;
}

/** The `source` and `origin_id` that this tab's source pane is for. */
export function selectedOrigin(store: Store): Choice {
  return isSetByProgram(store) ? store.selection : (visiblePick(store)?.choice ?? {});
}
