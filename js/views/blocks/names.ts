/** Shortens long names by what they share, so that the parts in which they differ stay. */

/** A stretch of a name, and whether it is left out. */
export type Piece = [text: string, elided: boolean];

/** Underscores part the words only of a name that is not a path. */
const wordsOf = (name: string) => name.split(/[/.]/.test(name) ? /(?=[/.])/ : /(?=_)/);

export const joined = (pieces: Piece[]) => pieces.map(([text, out]) => (out ? "…" : text)).join("");

const isNumber = (word: string) => /^[/._]*\d+$/.test(word);
const LEAST_LETTERS = 5;

/** What is left of a name when all that may go has gone. */
const coreOf = (words: string[]) => [...words.filter(isNumber), words.at(-1)].join("");

/** How many names have each word, and the words of the names with each core. */
function survey(names: string[]) {
  const counts = new Map<string, number>();
  const alike = new Map<string, Set<string>[]>();
  for (const words of names.map(wordsOf)) {
    const own = new Set(words);
    for (const word of own) counts.set(word, (counts.get(word) ?? 0) + 1);
    const group = alike.get(coreOf(words)) ?? [];
    group.push(own);
    alike.set(coreOf(words), group);
  }
  return { counts, alike };
}

/**
 * The most common words go first. Numbers stay, as do the start of the last word and whatever tells
 * the name from another, so the result may not fit.
 */
export function shortener(names: string[]) {
  let known: ReturnType<typeof survey> | undefined;
  function shorten(name: string, fits: (text: string) => boolean): Piece[] {
    if (fits(name)) return [[name, false]];
    // Of a list of names, one that can be read says more than the remains of each.
    const [, first, others] = /^(\S+), (\S.*)$/.exec(name) ?? [];
    if (first && others) {
      return [...shorten(first, (text) => fits(`${text}, …`)), [", ", false], [others, true]];
    }
    known ??= survey(names);
    const { counts, alike } = known;
    const words = wordsOf(name);
    const order = [...words.entries()]
      .slice(0, -1)
      .filter(([, word]) => !isNumber(word))
      .sort(([, a], [, b]) => (counts.get(b) ?? 0) - (counts.get(a) ?? 0));
    const out = new Set<number>();
    const differs = (other: Set<string>) =>
      words.some((word, at) => !out.has(at) && !other.has(word));
    const rivals = (alike.get(coreOf(words)) ?? []).filter(differs);
    for (const [next] of order) {
      out.add(next);
      if (!rivals.every(differs)) out.delete(next);
      else if (fits(joined(without(words, out)))) return without(words, out);
    }
    return rivals.length ? withoutEnd(without(words, out), words, fits) : without(words, out);
  }
  return shorten;
}

/** Gives up the end of the last word, which the name shares with those that it must differ from. */
function withoutEnd(pieces: Piece[], words: string[], fits: (text: string) => boolean): Piece[] {
  const [text] = pieces.at(-1) as Piece;
  let cut = pieces;
  for (let gone = 2; gone < (words.at(-1) ?? "").length - LEAST_LETTERS; gone++) {
    cut = [...pieces.slice(0, -1), [text.slice(0, -gone), false], [text.slice(-gone), true]];
    if (fits(joined(cut))) break;
  }
  return cut;
}

/** A dot after a gap goes with the gap, since it would read as a fourth dot of the ellipsis. */
function without(words: string[], out: Set<number>): Piece[] {
  const pieces: Piece[] = [];
  for (const [at, word] of words.entries()) {
    const last = pieces.at(-1);
    if (last?.[1] === out.has(at)) last[0] += word;
    else if (last?.[1] && word.startsWith(".")) {
      last[0] += ".";
      pieces.push([word.slice(1), false]);
    } else pieces.push([word, out.has(at)]);
  }
  return pieces;
}
