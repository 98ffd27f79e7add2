/** A text of IR with line numbers, highlighted, and a search that steps through its lines. */
// biome-ignore-all lint/security/noDangerouslySetInnerHtml: highlight.js escapes the text
// biome-ignore-all lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useVirtualRows } from "../blocks/virtual";
import { show } from "../format";
import { highlighted, type Language, LONGEST_LINE } from "./highlight";

const LINE = 18;

/** By line, which counts from 0. A count's `share` is of the largest. */
export interface Annotations {
  counts: Map<number, { text: string; share: number }>;
  tags: Map<number, [kind: string, text: string]>;
}

interface Props {
  text: string;
  language: Language;
  search: string;
  setSearch(search: string): void;
  children: ComponentChildren;
  /** The lines to light, and the one of them to bring into view. */
  lit?: Set<number>;
  lead?: number;
  pick?(line: number): void;
  annotations?: Annotations;
}

/** The line again, invisible but for the marks behind what was found. */
function Marks({ line, wanted }: { line: string; wanted: RegExp }) {
  return (
    <span class="ii-marks" aria-hidden="true">
      {line.split(wanted).map((piece, at) => (at % 2 ? <mark key={at}>{piece}</mark> : piece))}
    </span>
  );
}

export function Listing(props: Props) {
  const { text, language, search, setSearch, children, lit, lead, pick, annotations } = props;
  const scroller = useRef<HTMLElement>(null);
  const picked = useRef(false);
  const lines = useMemo(() => text.trimEnd().split("\n"), [text]);
  const wanted = new RegExp(`(${search.replace(/[^\w\s]/g, "\\$&")})`, "i");
  const found = useMemo(
    () => (search ? lines.flatMap((line, at) => (wanted.test(line) ? [at] : [])) : []),
    [lines, search],
  );
  const [steps, setSteps] = useState(0);
  const place = ((steps % found.length) + found.length) % found.length;
  const current = found[place];
  const virtual = useVirtualRows(lines.length, scroller, LINE);
  useLayoutEffect(() => {
    const box = scroller.current;
    if (box && current !== undefined) box.scrollTop = current * LINE - box.clientHeight / 2;
  }, [current]);
  useLayoutEffect(() => {
    const box = scroller.current;
    if (!box || lead === undefined) return;
    const [top, bottom] = [box.scrollTop / LINE, (box.scrollTop + box.clientHeight) / LINE - 1];
    const shows = [...(lit ?? [])].some((line) => line >= top && line <= bottom);
    // A click on a line that shows must not move the text from under the pointer.
    if (!(picked.current && shows)) box.scrollTop = (lead - 4) * LINE;
    picked.current = false;
  }, [lead, lit]);
  // Its line is drawn only after that scroll, and a match may be far to the right in it.
  const items = virtual.getVirtualItems();
  const isDrawn = items.some(({ index }) => index === current);
  useLayoutEffect(() => {
    const box = scroller.current;
    const mark = box?.querySelector<HTMLElement>("[aria-current=true] mark");
    if (box && mark) box.scrollLeft = mark.offsetLeft - box.clientWidth / 2;
  }, [current, isDrawn, search]);
  const count = (value: number) => show(value, "count");
  const matches = found.length
    ? `${count(place + 1)} of ${count(found.length)} lines`
    : "Not found";
  return (
    <>
      <div class="ii-table-head">
        <input
          type="search"
          placeholder="Search"
          aria-label="Search the IR"
          title="Enter goes to the next line that matches, and Shift+Enter to the one before."
          value={search}
          onInput={({ currentTarget }) => {
            setSteps(0);
            setSearch(currentTarget.value);
          }}
          onKeyDown={({ key, shiftKey }) =>
            key === "Enter" && setSteps(steps + (shiftKey ? -1 : 1))
          }
        />
        <span class="ii-muted" role="status">
          {search ? matches : `${count(lines.length)} lines`}
        </span>
        {children}
      </div>
      <section ref={scroller} class="ii-ir-text" aria-label="IR text" tabIndex={0}>
        <div style={{ height: `${virtual.getTotalSize()}px` }}>
          {items.map(({ index, start }) => {
            const whole = lines[index] ?? "";
            const line = whole.length > LONGEST_LINE ? `${whole.slice(0, LONGEST_LINE)}…` : whole;
            const [runs, tag] = [annotations?.counts.get(index), annotations?.tags.get(index)];
            return (
              // biome-ignore lint/a11y: the keyboard reaches the same choice in the tree of ops
              <div
                key={index}
                data-line={index + 1}
                aria-current={index === current}
                style={{ top: `${start}px` }}
                data-lit={lit?.has(index)}
                onClick={() => {
                  picked.current = true;
                  pick?.(index);
                }}
              >
                {Boolean(annotations?.counts.size) && (
                  <span class="ii-runs" style={{ "--share": `${100 * (runs?.share ?? 0)}%` }}>
                    {runs?.text}
                  </span>
                )}
                <div>
                  {search && wanted.test(line) && <Marks line={line} wanted={wanted} />}
                  <span dangerouslySetInnerHTML={{ __html: highlighted(line, language) }} />
                  {tag && <small data-tag={tag[0]}>{tag[1]}</small>}
                </div>
              </div>
            );
          })}
        </div>
      </section>
    </>
  );
}
