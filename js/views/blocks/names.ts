/** Shortens long names by what they share, so that the parts in which they differ stay. */

/** A stretch of a name, and whether it is left out. */
export type Piece = [text: string, elided: boolean];

/** Underscores part the words only of a name that is not a path. */
const wordsOf = (name: string) => name.split(/[/.]/.test(name) ? /(?=[/.])/ : /(?=_)/);

export const joined = (pieces: Piece[]) => pieces.map(([text, out]) => (out ? "…" : text)).join("");

/** The most common words go first. Numbers and the last word stay, so the result may not fit. */
export function shortener(names: string[]) {
  let counts: Map<string, number> | undefined;
  function count(word: string): number {
    if (!counts) {
      counts = new Map();
      for (const one of names.flatMap((name) => [...new Set(wordsOf(name))])) {
        counts.set(one, (counts.get(one) ?? 0) + 1);
      }
    }
    return counts.get(word) ?? 0;
  }
  function shorten(name: string, fits: (text: string) => boolean): Piece[] {
    if (fits(name)) return [[name, false]];
    // Of a list of names, one that can be read says more than the remains of each.
    const [, first, others, more = ""] = /^(\S+)(, \S.*?)( and \d+ more)?$/.exec(name) ?? [];
    if (first && others) {
      const rest: Piece[] = [
        [others, true],
        [more, false],
      ];
      return [...shorten(first, (text) => fits(text + joined(rest))), ...rest];
    }
    const words = wordsOf(name);
    const order = [...words.entries()]
      .slice(0, -1)
      .filter(([, word]) => !/^[/._]*\d+$/.test(word))
      .sort(([, a], [, b]) => count(b) - count(a));
    const out = new Set<number>();
    let pieces: Piece[] = [[name, false]];
    for (const [next] of order) {
      out.add(next);
      pieces = without(words, out);
      if (fits(joined(pieces))) break;
    }
    return pieces;
  }
  return shorten;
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
