/** A matrix expression as a tree with each node's cost. The source beside it follows the node. */

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Props } from "../context";
import type { ExpressionBlock, Listing } from "../schema";
import type { Store } from "../store";
import { Nodes } from "./nodes";

type Position = [line: number, column: number];

export function Expression(props: Props<ExpressionBlock>) {
  // Another expression starts with no node chosen; another width keeps the node.
  return <Explorer key={props.block.text} {...props} />;
}

function Explorer({ block, store }: Props<ExpressionBlock>) {
  const [chosen, setChosen] = useState<number>();
  const [hovered, setHovered] = useState<number>();
  const { rows, kinds } = block;

  return (
    <div class="ii-expression">
      {block.notes.map((note) => (
        <p key={note} class="ii-note">
          {note}
        </p>
      ))}
      <Nodes
        label={block.title}
        heads={["Node", "Result"]}
        totals={block.totals}
        more={block.more}
        choose={setChosen}
        hover={setHovered}
        {...{ rows, kinds, chosen }}
      />
      <div>
        <Code listing={block.listing} at={rows[hovered ?? chosen ?? -1]?.at} store={store} />
        <details>
          <summary class="ii-muted">As LLVM prints it</summary>
          <pre>{block.text}</pre>
        </details>
      </div>
    </div>
  );
}

function Code(props: { listing: Listing | null; at: Position | null | undefined; store: Store }) {
  const { listing, store } = props;
  const [line, column] = props.at ?? listing?.at ?? [0, 0];
  const frame = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    const pre = frame.current;
    const row = pre?.querySelector<HTMLElement>("[aria-current=true]");
    if (pre && row && Math.abs(row.offsetTop - pre.scrollTop - pre.clientHeight / 2) > 110) {
      pre.scrollTop = row.offsetTop - pre.clientHeight / 2;
    }
  }, [line]);
  if (!listing?.lines.length) {
    return (
      <p class="ii-note" data-tone="empty">
        {listing ? `The text of ${listing.label} was not found.` : "LLVM kept no source location."}
      </p>
    );
  }
  const { file, lines } = listing;
  const { reveal } = store.host;
  return (
    <figure class="ii-source" aria-label="Source">
      <figcaption>
        <span class="ii-label">Source</span>
        <code class="ii-clip" title={file ?? undefined}>
          {listing.label}
        </code>
        {reveal && file && (
          <button type="button" class="ii-button" onClick={() => reveal(file, line)}>
            Open
          </button>
        )}
      </figcaption>
      <pre ref={frame}>
        {lines.map(([number, text], index) => (
          <div
            key={number}
            aria-current={number === line}
            data-line={listing.numbered ? number : undefined}
            data-gap={index > 0 && lines[index - 1]?.[0] !== number - 1}
          >
            <span>{number === line && column > 0 ? marked(text, column) : text || " "}</span>
          </div>
        ))}
      </pre>
    </figure>
  );
}

/** Marks the token at a column, which clang counts in bytes. */
function marked(text: string, column: number) {
  const before = new TextDecoder().decode(new TextEncoder().encode(text).slice(0, column - 1));
  const token = /^(\*?\w+|[-+*/]?=|\S)/.exec(text.slice(before.length))?.[0];
  if (!token) return text || " ";
  return (
    <>
      {before}
      <mark>{token}</mark>
      {text.slice(before.length + token.length)}
    </>
  );
}
