// Builds the committed bundle: plotly.js, views.js, views.css and their licence notices.
// With --check it writes nothing, and fails if the committed files differ from a fresh build.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";

const here = import.meta.dirname;
const outdir = join(here, "../iree_insight/ui/static");
const common = {
  absWorkingDir: here,
  outdir,
  bundle: true,
  minify: true,
  format: "iife",
  target: "es2022",
  write: false,
  metafile: true,
  legalComments: "none",
  banner: { js: "/*! Licence notices: iree_insight/ui/static/NOTICES.txt */" },
};
const style = await build({ ...common, entryPoints: { views: "views/styles/index.css" } });
const results = await Promise.all([
  build({
    ...common,
    entryPoints: { plotly: "plotly.cjs" },
    // Some notebook pages have an AMD loader, which plotly's dependencies would register with.
    define: { global: "globalThis", define: "undefined" },
    loader: { ".css": "empty" },
  }),
  build({
    ...common,
    entryPoints: { views: "hosts/index.ts" },
    globalName: "ireeInsight",
    define: { STYLE: JSON.stringify(style.outputFiles[0].text) },
  }),
  style,
]);

function notice(folder) {
  const path = join(here, folder);
  const { name, version, license } = JSON.parse(readFileSync(join(path, "package.json"), "utf8"));
  const texts = readdirSync(path)
    .filter((file) => /^(licen[cs]e|notice)/i.test(file))
    .sort()
    .map((file) => readFileSync(join(path, file), "utf8").replaceAll("\r", "").trim());
  return [`${name} ${version} (${license ?? "see below"})`, ...texts].join("\n\n");
}

const packages = results
  .flatMap((result) => Object.keys(result.metafile.inputs))
  .flatMap((input) => input.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [])
  .filter((folder) => !folder.startsWith("("));
const files = new Map(
  results.flatMap((result) => result.outputFiles).map((file) => [basename(file.path), file.text]),
);
const notices = [...new Set(packages)].sort().map(notice);
files.set("NOTICES.txt", `${notices.join(`\n\n${"=".repeat(78)}\n\n`)}\n`);

mkdirSync(outdir, { recursive: true });
for (const [name, text] of files) {
  const path = join(outdir, name);
  if (existsSync(path) && readFileSync(path, "utf8") === text) continue;
  if (process.argv.includes("--check")) {
    console.error(`${name} differs from a fresh build. Run "make bundle" and commit the result.`);
    process.exitCode = 1;
  } else {
    writeFileSync(path, text);
  }
}
