/** Our styles, and a place in a shared page that no other styles reach. */

/** views.css, which build.mjs puts here. */
declare const STYLE: string;

function sheetOf(text: string): CSSStyleSheet {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(text);
  return sheet;
}

let sheets: CSSStyleSheet[] | undefined;

/** For a page that is all ours. */
export function styleThePage(): void {
  document.adoptedStyleSheets = [sheetOf(STYLE)];
}

/** Empties `element`, and returns the inside of a shadow root in it. `host` names the host. */
export function isolated(element: HTMLElement, host: string): HTMLElement {
  // plotly adds its rules to the page as it loads, where a shadow root does not see them.
  const plotly = document.getElementById("plotly.js-style-global") as HTMLStyleElement | null;
  const rules = [...(plotly?.sheet?.cssRules ?? [])];
  sheets ??= [sheetOf(rules.map(({ cssText }) => cssText).join("")), sheetOf(STYLE)];
  const [outside, inside] = [document.createElement("div"), document.createElement("div")];
  const root = outside.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = sheets;
  inside.dataset.host = host;
  root.append(inside);
  element.replaceChildren(outside);
  return inside;
}
