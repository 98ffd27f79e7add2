/** A dispatch's instructions by op, with its source and its assembly. A chosen op lights its lines. */
import { useMemo, useState } from "preact/hooks";
import { Nodes } from "../blocks/nodes";
import { show } from "../format";
import type { BreakdownRow, OpBreakdown } from "../schema";
import { LABELS, languageOf } from "./highlight";
import { type Annotations, Listing } from "./listing";

/** A count in at most seven characters. */
const short = (value: number) => show(value, value < 1e6 ? "count" : "si");

export function Breakdown({ breakdown, source }: { breakdown: OpBreakdown; source?: string }) {
  const { rows, kinds, stage, assembly, total } = breakdown;
  const [chosen, setChosen] = useState(Math.min(1, rows.length - 1));
  const row = rows[chosen];
  const annotations = useMemo(() => annotated(breakdown), [breakdown]);
  const hottest = (lines: number[]) =>
    lines.reduce((best, line) => (runs(line) > runs(best) ? line : best), lines[0] ?? 0);
  const runs = (line: number) => annotations.counts.get(line)?.share ?? 0;
  /** An op comes after its node, which has the same lines. */
  const choose = (key: "lines" | "op_lines") => (line: number) => {
    const owner = rows.findLastIndex((one) => one[key].includes(line));
    if (owner >= 0) setChosen(owner);
  };
  const hasSource = rows.some(({ op_lines }) => op_lines.length);
  const isTraced = breakdown.times.length > 0;
  return (
    <div class="ii-breakdown">
      <p class="ii-caption">
        {isTraced
          ? `The instructions that one run of command ${breakdown.command} executes.`
          : `The instructions in the code of command ${breakdown.command}, each counted once.`}{" "}
        Select a row to light its lines, or a line to find its row.
      </p>
      {breakdown.note && <p class="ii-note">{breakdown.note}</p>}
      <Nodes
        label="Ops"
        heads={["Node and op", "Share"]}
        totals={[["Total", total]]}
        count={short}
        choose={setChosen}
        {...{ rows, kinds, chosen }}
      />
      <div class="ii-panes">
        {hasSource && stage && source !== undefined && (
          <Pane
            stage={stage}
            text={source}
            lines={row?.op_lines}
            lead={row?.op_lines[0]}
            pick={choose("op_lines")}
          />
        )}
        <Pane
          stage="asm"
          text={assembly}
          lines={row?.lines}
          lead={row && hottest(row.lines)}
          pick={choose("lines")}
          annotations={annotations}
        />
      </div>
    </div>
  );
}

interface PaneProps {
  stage: string;
  text: string;
  lines: BreakdownRow["lines"] | undefined;
  lead: number | undefined;
  pick(line: number): void;
  annotations?: Annotations;
}

function Pane({ stage, text, lines, lead, pick, annotations }: PaneProps) {
  const [search, setSearch] = useState("");
  const lit = useMemo(() => new Set(lines), [lines]);
  return (
    <figure aria-label={LABELS[stage]}>
      <Listing
        language={languageOf(stage, text)}
        {...{ text, search, setSearch, lit, lead, pick, annotations }}
      >
        <figcaption class="ii-label">{LABELS[stage]}</figcaption>
      </Listing>
    </figure>
  );
}

function annotated({ times, loops, spills, total }: OpBreakdown): Annotations {
  const most = times.reduce((largest, [, count]) => Math.max(largest, count), 1);
  const tags: Annotations["tags"] = new Map(spills.map((line) => [line, ["spill", "spill"]]));
  // A loop's label is the line before its first instruction.
  for (const [line, iterations, instructions] of loops) {
    const share = show(instructions / (total[0] || 1), "percent");
    tags.set(line - 1, ["loop", `loop: ${short(iterations)} iterations, ${share} of all`]);
  }
  const counts = times.map(([line, n]) => [line, { text: short(n), share: n / most }] as const);
  return { counts: new Map(counts), tags };
}
