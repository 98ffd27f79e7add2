/** A row of large figures. */

import type { Props } from "../context";
import type { TileNote, TilesBlock } from "../schema";

export function Tiles({ block }: Props<TilesBlock>) {
  const parts = block.tiles.filter(({ part }) => part?.[0]);
  const total = parts.reduce((sum, { part }) => sum + (part?.[0] ?? 0), 0);
  return (
    <>
      <ul class={block.small ? "ii-tiles ii-small" : "ii-tiles"} data-count={block.tiles.length}>
        {block.tiles.map(({ label, value, exact, detail, notes, part }) => (
          <li key={label} aria-label={label} style={part ? { "--swatch": part[1] } : undefined}>
            <div class="ii-label">{label}</div>
            <div class={value === null ? "ii-value ii-unknown" : "ii-value"} title={exact}>
              {value ?? "unknown"}
            </div>
            <div class="ii-muted ii-lines">{detail}</div>
            {notes.map((note, index) => (
              <Aside key={index} note={note} />
            ))}
          </li>
        ))}
      </ul>
      {total > 0 && (
        <div class="ii-parts" aria-hidden="true">
          {parts.map(({ label, value, part }) => (
            <span
              key={label}
              title={`${label}: ${value ?? "a lower bound"}`}
              style={{ flexGrow: String((100 * (part?.[0] ?? 0)) / total), background: part?.[1] }}
            />
          ))}
        </div>
      )}
    </>
  );
}

function Aside({ note: { claim, reason } }: { note: TileNote }) {
  return (
    <details class="ii-aside">
      <summary title={`${claim}: ${reason}`}>{claim}.</summary>
      <p>{reason}</p>
    </details>
  );
}
