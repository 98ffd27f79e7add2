/** The selected kernel's op breakdown, and its IR at each stage. Each is fetched when asked for. */
import { useEffect } from "preact/hooks";
import type { Props } from "../context";
import { useKept } from "../kept";
import { Breakdown } from "../kernel/breakdown";
import { LABELS, languageOf } from "../kernel/highlight";
import { Listing } from "../kernel/listing";
import { blockIn, carrier, selectedPage } from "../kernel/selected";
import { save } from "../save";
import type { IrBlock } from "../schema";

const SUFFIXES = { mlir: "mlir", llvm: "ll", asm: "s", cpp: "cc" };
const BREAKDOWN = "breakdown";

export function Ir({ block, store }: Props<IrBlock>) {
  const [chosen, choose] = useKept(store, "ir-stage", "");
  const [search, setSearch] = useKept(store, "ir-search", "");
  const page = selectedPage(store);
  const carried = blockIn(store, carrier(store), "ir");
  const all = carried?.texts ?? [];
  const breakdown = carried?.breakdowns.find(({ kernel }) => kernel === page?.id);
  const texts = new Map(
    all.flatMap(([id, stage, text]) => (id === page?.id ? [[stage, text]] : [])),
  );
  const stages = [BREAKDOWN, ...(page?.stages ?? [])];
  const isFetched = (one: string) => (one === BREAKDOWN ? Boolean(breakdown) : texts.has(one));
  const usual = block.due ? BREAKDOWN : (stages.find(isFetched) ?? BREAKDOWN);
  const stage = stages.includes(chosen) ? chosen : usual;
  const text = texts.get(stage);
  const fetch = (value: string) => page && store.edit({ edit: "ir", name: page.id, value });
  const due = stage === BREAKDOWN && page && store.live ? block.due : null;
  useEffect(() => {
    if (due) fetch(BREAKDOWN);
  }, [due]);
  if (!page) return null;

  function listing(text: string) {
    const language = languageOf(stage, text);
    const name = `${page?.symbol}.${stage}.${SUFFIXES[language]}`;
    const { show } = store.host;
    return (
      <Listing key={name} {...{ text, language, search, setSearch }}>
        {show && (
          <button type="button" class="ii-button" onClick={() => show(name, text)}>
            Open in an editor
          </button>
        )}
        <button type="button" class="ii-button" onClick={() => save(store.host, name, text)}>
          Save
        </button>
      </Listing>
    );
  }

  function absence() {
    if (!store.doc.live) {
      const id = page?.commands[0] ?? "command_id";
      const call = stage === BREAKDOWN ? `breakdown(${id})` : `ir(${id}, "${stage}")`;
      return `This was not fetched before this report was made. Call ${call} first.`;
    }
    if (store.doc.tasks.some(({ key }) => key === `ir ${page?.id} ${stage}`)) return "Fetching…";
    return (
      <button type="button" class="ii-button" disabled={!store.live} onClick={() => fetch(stage)}>
        {stage === BREAKDOWN ? "Count its instructions" : "Fetch this stage"}
      </button>
    );
  }

  return (
    <div class="ii-ir">
      <span class="ii-segments">
        {stages.map((one) => (
          <button
            type="button"
            key={one}
            aria-pressed={one === stage}
            data-fetched={isFetched(one)}
            onClick={() => {
              choose(one);
              if (!isFetched(one)) fetch(one);
            }}
          >
            {LABELS[one] ?? one}
          </button>
        ))}
      </span>
      {stage === BREAKDOWN && breakdown ? (
        <Breakdown key={page.id} breakdown={breakdown} source={texts.get(breakdown.stage ?? "")} />
      ) : text === undefined ? (
        <p class="ii-note" data-tone="empty">
          {absence()}
        </p>
      ) : (
        listing(text)
      )}
    </div>
  );
}
