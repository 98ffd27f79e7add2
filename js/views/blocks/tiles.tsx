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
            <div class="ii-muted ii-lines" title={detail}>
              {detail}
            </div>
            {notes.length > 0 && <Explanation label={label} notes={notes} />}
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

function Explanation({ label, notes }: { label: string; notes: TileNote[] }) {
  const close = (event: Event) => (event.currentTarget as HTMLElement).removeAttribute("open");
  return (
    <details
      class="ii-behind"
      onKeyDown={(event) => event.key === "Escape" && close(event)}
      onFocusOut={(event) =>
        event.currentTarget.contains(event.relatedTarget as Node) || close(event)
      }
    >
      <summary aria-label={`Explain ${label}`} title="Explain">
        i
      </summary>
      <div tabIndex={-1}>
        {notes.map(({ claim, reason }) => (
          <p key={claim}>
            {claim}. <span class="ii-muted">{reason}</span>
          </p>
        ))}
      </div>
    </details>
  );
}
