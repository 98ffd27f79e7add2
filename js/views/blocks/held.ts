/** While a slider moves, only what is seen is drawn again. */

import { useLayoutEffect, useReducer, useRef } from "preact/hooks";

const PAUSE_MS = 500;

/**
 * The value for `element` to show. If it `may` be held and the element is out of view, that is the
 * last one shown, until the values pause or the element is scrolled to.
 */
export function useHeld<T>(element: { current: Element | null }, value: T, may: boolean): T {
  const [, redraw] = useReducer((ticks: number) => ticks + 1, 0);
  const inView = useRef(true);
  const shown = useRef(value);
  const latest = useRef(value);
  latest.current = value;
  if (!may || inView.current) shown.current = value;

  function catchUp() {
    if (shown.current === latest.current) return;
    shown.current = latest.current;
    redraw(undefined);
  }
  useLayoutEffect(() => {
    const watcher = new IntersectionObserver((entries) => {
      inView.current = entries.at(-1)?.isIntersecting ?? true;
      if (inView.current) catchUp();
    });
    watcher.observe(element.current as Element);
    return () => watcher.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (shown.current === value) return;
    const timer = setTimeout(catchUp, PAUSE_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return shown.current;
}
