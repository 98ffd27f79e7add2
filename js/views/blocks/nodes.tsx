/** A tree with counts of several kinds for each node: a matrix expression, or a kernel's ops. */
import type { NodeRow } from "../schema";

type Cost = number[] | null;
type Kinds = [label: string, colour: string][];

interface Props {
  label: string | undefined;
  heads: [string, string];
  rows: NodeRow[];
  kinds: Kinds;
  totals: [string, Cost][];
  /** The rows that there was no room for. */
  more?: number;
  chosen: number | undefined;
  choose(row: number): void;
  hover?(row: number | undefined): void;
  count?(value: number): string;
}

const inFull = (value: number) => value.toLocaleString("en");

export function Nodes(props: Props) {
  const { heads, rows, kinds, totals, chosen, choose, hover, more = 0, count = inFull } = props;
  const largest = Math.max(1, ...rows.flatMap((row) => row.cost ?? []));

  function onKeyDown(event: KeyboardEvent, from: number) {
    const parent = rows.findLastIndex(
      (row, at) => at < from && row.level < (rows[from]?.level ?? 0),
    );
    const moves = { ArrowDown: from + 1, ArrowUp: from - 1, ArrowLeft: parent, Home: 0 };
    const to = { ...moves, End: rows.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    const siblings = (event.currentTarget as HTMLElement).parentElement?.children;
    (siblings?.[to] as HTMLElement | undefined)?.focus();
  }

  return (
    <div class="ii-nodes" style={{ "--kinds": kinds.length }}>
      <div class="ii-node ii-label" aria-hidden="true">
        <span>{heads[0]}</span>
        <span>{heads[1]}</span>
        {kinds.map(([label]) => (
          <span key={label}>{label}</span>
        ))}
      </div>
      <div role="tree" aria-label={props.label} onMouseLeave={() => hover?.(undefined)}>
        {rows.map((row, index) => (
          <div
            key={index}
            class="ii-node"
            role="treeitem"
            aria-level={row.level}
            aria-selected={index === chosen}
            aria-label={spoken(row, kinds)}
            data-mark={row.mark}
            tabIndex={index === (chosen ?? 0) ? 0 : -1}
            onFocus={() => choose(index)}
            onMouseMove={() => hover?.(index)}
            onKeyDown={(event) => onKeyDown(event, index)}
          >
            <span>
              {[...row.guides].map((guide, level) => (
                <i key={level} data-guide={guide} />
              ))}
              <code title={row.op}>{row.op}</code>
              <code class="ii-clip ii-muted" title={row.operands}>
                {row.operands}
              </code>
              {row.mark && <small>{row.mark}</small>}
            </span>
            <span class="ii-muted">{row.type}</span>
            <Counts cost={row.cost} kinds={kinds} largest={largest} count={count} />
          </div>
        ))}
      </div>
      {more > 0 && <p class="ii-caption">{count(more)} more nodes are not drawn.</p>}
      {totals.map(([label, cost]) => (
        <div key={label} class="ii-node ii-total">
          <span>{label}</span>
          <span />
          {kinds.map(([kind], index) => (
            <span key={kind}>{cost ? count(cost[index] ?? 0) : "unknown"}</span>
          ))}
        </div>
      ))}
    </div>
  );
}

function spoken(row: NodeRow, kinds: Kinds): string {
  const costs = kinds.map(([label], index) => row.cost?.[index] && `${row.cost[index]} ${label}`);
  return [row.op, row.operands, row.type, row.mark, ...costs].filter(Boolean).join(", ");
}

function Counts(props: {
  cost: Cost;
  kinds: Kinds;
  largest: number;
  count(value: number): string;
}) {
  return props.kinds.map(([label, colour], index) => {
    const value = props.cost?.[index] ?? 0;
    const style = { "--swatch": colour, "--share": `${(100 * value) / props.largest}%` };
    return (
      <span key={label} class="ii-count" style={style}>
        {props.cost ? value > 0 && props.count(value) : "?"}
      </span>
    );
  });
}
