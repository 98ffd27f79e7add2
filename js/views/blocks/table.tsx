/** A sortable, searchable grid. Only the rows in view exist in the DOM. */
// biome-ignore-all lint/a11y/useSemanticElements: a virtual grid cannot be laid out as a <table>
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid holds the focus for its rows
// biome-ignore-all lint/a11y/useKeyWithClickEvents: the grid handles the keys for its rows

import { useLayoutEffect, useMemo, useReducer, useRef, useState } from "preact/hooks";
import type { Props } from "../context";
import { SOURCE_FACETS } from "../document";
import { isNumeric, show } from "../format";
import { save } from "../save";
import type { Sort, TableBlock, TableColumn } from "../schema";
import type { Store } from "../store";
import { GridCell, Totals } from "./cells";
import { tableIn } from "./layers";
import { pick, picked, useShowsPick } from "./picks";
import { cell, csv, filterRows, largest, sortRows } from "./rows";
import { useVirtualRows } from "./virtual";
import { track } from "./widths";

const ROW = 28;

/** The width of each column as it is drawn. */
function useRooms(grid: { current: HTMLElement | null }, tracks: string): number[] {
  const [rooms, setRooms] = useState("[]");
  useLayoutEffect(() => {
    const heads = [...(grid.current?.querySelectorAll("[role=columnheader]") ?? [])];
    const observer = new ResizeObserver(() =>
      setRooms(JSON.stringify(heads.map((head) => head.clientWidth))),
    );
    for (const head of heads) observer.observe(head);
    return () => observer.disconnect();
  }, [tracks]);
  return JSON.parse(rooms);
}

/** State that outlasts the table, which leaves the page with its tab. */
function useKept<T>(store: Store, key: string, initial: T): [T, (value: T) => void] {
  const [, redraw] = useReducer((ticks: number) => ticks + 1, 0);
  function keep(value: T) {
    store.remember(key, value || null);
    redraw(undefined);
  }
  return [store.recall<T>(key) ?? initial, keep];
}

export function Table({ block, store }: Props<TableBlock>) {
  const { selection } = store;
  const [columns, inLayer] = useMemo(
    () => tableIn(block, selection.layer),
    [block, selection.layer],
  );
  const place = `${store.tab}:${block.id}`;
  const [search, setSearch] = useKept(store, `search:${place}`, "");
  const [sort, setSort] = useKept<Sort | null>(store, `sort:${place}`, block.sort);
  const [id] = useState(() => `ii-${Math.random().toString(36).slice(2)}`);
  const scroller = useRef<HTMLDivElement>(null);

  const last = picked(store);
  // A table is not narrowed by what was chosen in it, so that its other rows can be chosen next.
  const own = last?.block === block.id ? last.choice : {};
  const filtering = Object.fromEntries(Object.entries(selection).filter(([key]) => !(key in own)));
  const filters = JSON.stringify(columns.map(({ filter }) => filter && filtering[filter]));
  const sorted = useMemo(
    () => sortRows(columns, sort).filter((row) => inLayer?.has(row) ?? true),
    [columns, inLayer, sort],
  );
  const rows = useMemo(
    () => filterRows(sorted, columns, filtering, search),
    [sorted, filters, search],
  );
  const shown = useMemo(() => columns.filter((column) => !column.hidden), [columns]);
  const tracks = useMemo(() => shown.map(track).join(" "), [shown]);
  const scales = useMemo(() => shown.map((column) => (column.bar ? largest(column) : 0)), [shown]);
  const rooms = useRooms(scroller, tracks);
  const totals = useMemo(() => <Totals columns={shown} rows={rows} />, [shown, rows]);
  const virtual = useVirtualRows(rows.length, scroller, ROW, ROW);
  // A patch brings an equal sort as a new object, and must leave the rows where they are.
  useLayoutEffect(
    () => scroller.current?.scrollTo({ top: 0 }),
    [filters, search, sort?.key, sort?.descending],
  );

  const total = columns[0]?.values.length ?? 0;
  const choiceOf = (row: number) =>
    Object.fromEntries(
      columns.flatMap((one) => (one.choose ? [[one.choose, String(cell(one, row) ?? "")]] : [])),
    );
  const cursor = useMemo(() => {
    if (last?.block !== block.id || last.row === undefined) return -1;
    const wanted = JSON.stringify(last.choice);
    const isSame = (row: number) => JSON.stringify(choiceOf(row)) === wanted;
    // A patch may have moved the row, and put another in its place.
    return isSame(last.row) ? last.row : (sorted.find(isSame) ?? -1);
  }, [sorted, last]);
  useShowsPick(store, block.id, rows.includes(cursor));
  function isSelected(row: number): boolean {
    if (cursor >= 0) return row === cursor;
    // Many rows share a source, so only the other facets can name a row.
    const facets = Object.entries(choiceOf(row)).filter(([key]) => !SOURCE_FACETS.includes(key));
    return facets.length > 0 && facets.every(([key, to]) => selection[key] === to);
  }
  function choose(row: number) {
    const cleared = block.clears.filter((facet) => facet in store.selection);
    if (cleared.length) store.select(Object.fromEntries(cleared.map((facet) => [facet, null])));
    pick(store, { block: block.id, row, choice: choiceOf(row) });
  }
  function onKeyDown(event: KeyboardEvent) {
    const at = rows.indexOf(cursor);
    const to = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + block.rows,
      PageUp: at - block.rows,
      Home: 0,
      End: rows.length,
    }[event.key];
    if (to === undefined || !rows.length) return;
    event.preventDefault();
    const index = Math.max(0, Math.min(to, rows.length - 1));
    virtual.scrollToIndex(index);
    choose(rows[index] as number);
  }
  function sortBy({ key, format }: TableColumn) {
    const isSize = isNumeric(format) && format !== "id";
    setSort({ key, descending: sort?.key === key ? !sort.descending : isSize });
  }
  const direction = sort?.descending ? "descending" : "ascending";

  return (
    <>
      <div class="ii-table-head">
        <h3>{block.title}</h3>
        <span class="ii-muted" role="status">
          {rows.length < total && `${show(rows.length, "count")} of `}
          {show(total, "count")} {total === 1 ? "row" : "rows"}
        </span>
        {(total > 1 || search) && (
          <input
            type="search"
            placeholder="Search"
            aria-label={`Search ${block.title}`}
            value={search}
            onInput={(event) => setSearch(event.currentTarget.value)}
          />
        )}
        {total > 1 && (
          <button
            type="button"
            class="ii-button"
            aria-label={`Save ${block.title} as CSV`}
            onClick={() => save(store.host, `${block.id}.csv`, csv(columns, rows))}
          >
            CSV
          </button>
        )}
      </div>
      {block.caption && <p class="ii-caption">{block.caption}</p>}
      <div
        ref={scroller}
        class="ii-grid"
        role="grid"
        tabIndex={0}
        hidden={!rows.length}
        aria-label={block.title}
        aria-rowcount={rows.length + 1}
        aria-activedescendant={cursor < 0 ? undefined : `${id}-${cursor}`}
        style={{ maxHeight: `${(block.rows + 1.5) * ROW}px`, "--tracks": tracks }}
        onKeyDown={onKeyDown}
      >
        <div style={{ height: `${virtual.getTotalSize()}px` }}>
          <div role="row" class="ii-columns" aria-rowindex={1}>
            {shown.map((column) => (
              <div
                role="columnheader"
                key={column.key}
                class={isNumeric(column.format) ? "ii-number" : undefined}
                aria-sort={sort?.key === column.key ? direction : undefined}
              >
                <button type="button" onClick={() => sortBy(column)}>
                  {column.label}
                </button>
              </div>
            ))}
          </div>
          {virtual.getVirtualItems().map(({ index, start }, place) => {
            const row = rows[index] as number;
            return (
              <div
                role="row"
                // By place, so that a scroll changes the text of the rows and makes no new ones.
                key={place}
                id={`${id}-${row}`}
                aria-rowindex={index + 2}
                aria-selected={isSelected(row)}
                style={{ top: `${start}px` }}
                onClick={() => choose(row)}
              >
                {shown.map((column, at) => (
                  <GridCell
                    key={column.key}
                    column={column}
                    row={row}
                    scale={scales[at] ?? 0}
                    room={rooms[at] ?? 0}
                  />
                ))}
              </div>
            );
          })}
        </div>
      </div>
      {totals}
      {!rows.length && (
        <p class="ii-note" data-tone="empty">
          {total ? "No row matches the search and the filters." : block.empty}
        </p>
      )}
    </>
  );
}
