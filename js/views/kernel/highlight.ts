/** Highlights one line of IR. highlight.js knows LLVM's IR and C, and is given MLIR and assembly here. */
import core from "highlight.js/lib/core";
import c from "highlight.js/lib/languages/c";
import llvm from "highlight.js/lib/languages/llvm";

/** A line of a constant's data can have megabytes. */
export const LONGEST_LINE = 4000;

const hljs = core.newInstance();
const NUMBER = { scope: "number", match: /\b(0x[\da-fA-F]+|\d+(\.\d+)?(e[+-]?\d+)?)\b/ };
const COMMON = [hljs.QUOTE_STRING_MODE, { scope: "variable", match: /%[\w.#$]+/ }, NUMBER];

hljs.registerLanguage("llvm", llvm);
hljs.registerLanguage("cpp", c);
hljs.registerLanguage("mlir", () => ({
  contains: [
    hljs.C_LINE_COMMENT_MODE,
    ...COMMON,
    { scope: "title", match: /[@^][\w.$]+/ },
    {
      scope: "type",
      match: /[!#][\w.]+|\b(tensor|memref|vector)(?=<)|\b(index|[su]?i\d+|b?f\d+\w*)\b/,
    },
    { scope: "keyword", match: /\b[a-z_]\w*(\.\w+)+|\b(module|return)\b/ },
  ],
}));
// On AArch64, a "#" with no space after it starts a number.
hljs.registerLanguage("asm", () => ({
  contains: [
    { scope: "comment", match: /(\/\/|#\s|;\s*\S).*/ },
    { scope: "title", match: /^[\w.$]+:/ },
    { scope: "type", match: /^\s*\.\w+/ },
    { scope: "keyword", match: /^\s+[a-z][\w.]*/ },
    ...COMMON,
  ],
}));

export type Language = "mlir" | "llvm" | "asm" | "cpp";

export const LABELS: Record<string, string> = {
  breakdown: "Ops",
  dispatch: "Dispatch",
  configured: "Configured",
  vectorized: "Vectorised",
  llvm: "LLVM IR",
  cpp: "C++",
  asm: "Assembly",
};

/** Vulkan's last stage is SPIR-V, which IREE may print as MLIR. */
export function languageOf(stage: string, text: string): Language {
  if (stage === "asm") return /\bspirv\.(module|func)\b/.test(text) ? "mlir" : "asm";
  return stage === "llvm" || stage === "cpp" ? stage : "mlir";
}

/** HTML, in which the line's own text is escaped. */
export function highlighted(line: string, language: Language): string {
  return hljs.highlight(line, { language, ignoreIllegals: true }).value;
}
