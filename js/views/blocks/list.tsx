/** Lays out a list of blocks. */
import { createContext, type FunctionComponent } from "preact";
import { useContext, useMemo, useRef } from "preact/hooks";
import type { Props } from "../context";
import { lookup } from "../document";
import type { Block, SwitchBlock } from "../schema";
import type { Store } from "../store";
import { useHeld } from "./held";
import { ignoresLayer } from "./layers";
import { visiblePick } from "./picks";

export type KindTable = {
  [K in Block["kind"]]: FunctionComponent<Props<Extract<Block, { kind: K }>>>;
};

/** The app provides the components, since some of them import this file to hold other blocks. */
export const Kinds = createContext({} as KindTable);

/** These are costly, and read nothing from the store that changes but the selection. */
const STILL = ["chart", "table", "tiles"];

function Content({ block, store, dark }: Props<Block>) {
  const Kind = useContext(Kinds)[block.kind] as FunctionComponent<Props<Block>>;
  const seen = STILL.includes(block.kind) ? store.selection : {};
  // Preact skips an element that it is given again.
  return useMemo(() => <Kind block={block} store={store} dark={dark} />, [block, dark, seen]);
}

function Section({ block: latest, store, dark, order }: Props<Block> & { order?: number }) {
  const section = useRef<HTMLElement>(null);
  const block = useHeld(section, latest, store.sliding && STILL.includes(latest.kind));
  const caption = block.caption && block.kind !== "table" && (
    <p class="ii-caption">{block.caption}</p>
  );
  // Under a chart, a caption keeps it level with the chart beside it.
  const below = ["chart", "controls", "tiles"].includes(block.kind);
  const isDimmed = store.live && store.doc.tasks.some((task) => task.dimmed.includes(block.id));
  return (
    <section
      ref={section}
      data-block={block.id}
      data-whole={("layer" in store.selection && ignoresLayer(block)) || undefined}
      aria-label={block.title}
      class={isDimmed ? "ii-outdated" : undefined}
      style={{ "--span": String(block.span ?? 12), "--order": String(order ?? 0) }}
    >
      {block.title && block.kind !== "table" && <h3>{block.title}</h3>}
      {!below && caption}
      <Content block={block} store={store} dark={dark} />
      {below && caption}
    </section>
  );
}

/** A block, or some blocks with the details of what is selected in them. */
interface Group {
  main: Block[];
  details: Block[];
}

function grouped(blocks: Block[]): Group[] {
  const groups: Group[] = [];
  for (const block of blocks) {
    const last = groups.at(-1);
    if (!block.beside || !last) {
      groups.push({ main: [block], details: [] });
    } else if (last.details.length) {
      last.details.push(block);
    } else {
      const main = groups.splice(-block.beside).flatMap((one) => [...one.main, ...one.details]);
      groups.push({ main, details: [block] });
    }
  }
  return groups;
}

function holds(block: Block, id: string | undefined): boolean {
  const inner = block.kind === "switch" ? [...Object.values(block.cases), block.otherwise] : [];
  if (block.kind === "fold") inner.push(block.blocks);
  return block.id === id || inner.flat().some((one) => holds(one, id));
}

/** The details follow the block that has the selection. Only styles move, so no block is rebuilt. */
function Split({ block: { main, details }, store, dark }: Props<Group>) {
  const id = visiblePick(store)?.block;
  const at = Math.max(
    0,
    main.findIndex((block) => holds(block, id)),
  );
  const place = { "--order": `${2 * at + 1}`, "--row": `${at + 1}`, "--end": `${main.length + 2}` };
  const rows = { gridTemplateRows: `repeat(${main.length}, auto) 1fr` };
  return (
    <div class="ii-split" style={rows}>
      {main.map((block, index) => (
        <Section key={block.id} block={block} store={store} dark={dark} order={2 * index} />
      ))}
      <div class="ii-detail" data-first={at === 0} style={place}>
        <div class="ii-blocks">
          {details.map((block) => (
            <Section key={block.id} block={block} store={store} dark={dark} />
          ))}
        </div>
      </div>
    </div>
  );
}

export function Blocks({ blocks, store, dark }: { blocks: Block[]; store: Store; dark: boolean }) {
  return (
    <div class="ii-blocks">
      {grouped(blocks).map((group) => {
        const first = group.main[0] as Block;
        return group.details.length ? (
          <Split key={first.id} block={group} store={store} dark={dark} />
        ) : (
          <Section key={first.id} block={first} store={store} dark={dark} />
        );
      })}
    </div>
  );
}

export function Switch({ block, store, dark }: Props<SwitchBlock>) {
  const chosen = lookup(block.cases, store.selection[block.facet] ?? block.initial ?? undefined);
  return <Blocks blocks={chosen ?? block.otherwise} store={store} dark={dark} />;
}
