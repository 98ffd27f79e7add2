/** The edits that the views send, and how a patch applies to a document. */
import type { Doc, Patch } from "./schema";

export const VERSION = 1;
/** The facet, and the column, that identifies the origin whose label is in `source`. */
export const ORIGIN_ID = "origin_id";
/** These facets follow whatever is selected, so they do not tell which row or point that is. */
export const SOURCE_FACETS = ["source", ORIGIN_ID];

/** What is selected, by facet: `{layer: "encoder", kind: "matmul"}`. All blocks share one. */
export type Selection = Record<string, string>;
/** A change to the selection; `null` removes a facet. */
export type Choice = Record<string, string | null>;

export interface Edit {
  edit: string;
  /** Tells apart the edits of one kind that don't replace each other, such as two sliders. */
  name?: string;
  value?: unknown;
  /** The same for all the steps of one drag. */
  gesture?: number;
  /** A slider made it, so more are likely to follow at once. */
  sliding?: boolean;
}

/** An edit on the wire: `tab` is what the sender shows, and `id` comes back as `ack`. */
export interface Request extends Edit {
  id: string;
  tab: string;
}

/** Unchanged blocks keep their identity, which is how the views know to leave them alone. */
export function applyPatch(doc: Doc, patch: Patch): Doc {
  const parts = { ...doc.parts };
  for (const [id, blocks] of Object.entries(patch.parts)) {
    const old = new Map(parts[id]?.map((block) => [block.id, block]));
    parts[id] = blocks.flatMap(
      (block) => (typeof block === "string" ? old.get(block) : block) ?? [],
    );
  }
  const { revision, stale, tasks } = patch;
  return { ...doc, revision, parts, stale, tasks };
}

/** `record[key]` for a key that is user text, which may be `constructor`. */
export function lookup<T>(record: Record<string, T>, key: string | undefined): T | undefined {
  return key !== undefined && Object.hasOwn(record, key) ? record[key] : undefined;
}
