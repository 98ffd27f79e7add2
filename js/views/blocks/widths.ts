/** How wide a table's columns are. Numbers and short words are never cut; long text gives way. */

import { isNumeric, show } from "../format";
import type { TableColumn } from "../schema";
import { FONTS, textWidth } from "../theme";
import { largest } from "./rows";

export const PADDING = 18;
const SHORT = 150;
const NAME = 200;
const LONGEST = 520;

const width = (text: string, family: string) => Math.ceil(textWidth(text, 12, family)) + PADDING;

/** The start that all of a function's kernels share, where it is long enough to crowd out the rest. */
export function elided(symbol: string): string {
  return /^.{10,}_dispatch_(?=\d+(_|$))/.exec(symbol)?.[0] ?? "";
}

function longest(texts: string[]): string[] {
  const most = texts.reduce((length, text) => Math.max(length, text.length), 0);
  return texts.filter((text) => text.length >= most - 2).slice(0, 20);
}

/** A CSS grid track for the column. The first names its row, so it gives way last. */
export function track(column: TableColumn, place: number): string {
  const { format, values, words } = column;
  const texts = longest(words ?? values.filter((value) => typeof value === "string"));
  if (values.includes(null)) texts.push(column.missing);
  if (isNumeric(format)) {
    const most = largest(column);
    texts.push(show(most, format));
    // A smaller value can take more room: 1,000.00 KiB against 2.00 MiB.
    if (format !== "id" && format !== "count") texts.push(most > 1024 ? "888.88 MiB" : "888 B");
  }
  const font = format === "code" ? FONTS.code : FONTS.text;
  const cells = texts.map((text) => width(text.replace(elided(text), elided(text) && "…"), font));
  const head = width(`${column.label} ↓`, FONTS.text);
  const wanted = Math.min(Math.max(head, column.bar ? 96 : 0, ...cells), LONGEST);
  if (wanted <= SHORT) return `${wanted}px`;
  const isName = !place || format === "code" || ["source", "layer"].includes(column.key);
  const least = Math.min(wanted, isName ? NAME : SHORT);
  return `minmax(${least}px, ${wanted * (place ? 1 : 1.25)}fr)`;
}
