/** Blocks that are drawn only once they are unfolded. */

import type { Props } from "../context";
import { useKept } from "../kept";
import type { FoldBlock } from "../schema";
import { Blocks } from "./list";

export function Fold({ block, store, dark }: Props<FoldBlock>) {
  const [open, setOpen] = useKept(store, `fold:${store.tab}:${block.id}`, block.open);
  return (
    <div class="ii-fold">
      <button type="button" class="ii-where" aria-expanded={open} onClick={() => setOpen(!open)}>
        {block.label}
      </button>
      {open && <Blocks blocks={block.blocks} store={store} dark={dark} />}
    </div>
  );
}
