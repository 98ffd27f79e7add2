/** The exported report: the document is in the page, and nothing answers edits. */
import { mount } from "../views/app";
import type { Block } from "../views/schema";
import { isDark } from "../views/theme";
import { styleThePage } from "./styles";

/** A block that `markup.py` has deflated, in base64. */
interface Packed {
  packed: string;
}

async function inflated({ packed }: Packed): Promise<Block> {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

export async function page(element: HTMLElement, data: HTMLElement): Promise<void> {
  // In a notebook's frame, the page is sent the marks by which its host names the theme.
  addEventListener("message", ({ source, data: message }) => {
    if (source !== parent || !message?.theme) return;
    for (const mark of ["jpThemeLight", "vscodeThemeKind"]) {
      document.body.dataset[mark] = message.theme[mark] ?? "";
    }
    document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
  });
  const doc = JSON.parse(data.textContent ?? "");
  for (const blocks of Object.values<(Block | Packed)[]>(doc.parts)) {
    for (const [at, block] of blocks.entries()) {
      if ("packed" in block) blocks[at] = await inflated(block);
    }
  }
  styleThePage();
  element.replaceChildren();
  mount(element, doc);
}
