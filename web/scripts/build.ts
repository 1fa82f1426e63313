// Builds the package's JavaScript into dist/ and prints the size of each file.

import { mkdirSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { minify } from "uglify-js";

async function bundle(entry: string, verbose: boolean) {
  const { outputFiles } = await build({
    entryPoints: [`src/${entry}.ts`],
    bundle: true,
    format: "esm",
    target: "es2022",
    minifySyntax: !verbose,
    define: { VERBOSE: String(verbose) },
    write: false,
  });
  return outputFiles[0].text;
}

function shrink(source: string) {
  const { code, error } = minify(source, { module: true, compress: { passes: 3, pure_getters: true } });
  if (error) throw error;
  return code;
}

function emit(name: string, code: string) {
  writeFileSync(`dist/${name}`, code);
  console.log(`dist/${name}: ${Buffer.byteLength(code)} bytes, ${gzipSync(code, { level: 9 }).length} gzipped`);
}

mkdirSync("dist", { recursive: true });
emit("index.js", shrink(await bundle("index", false)));
emit("index.dev.js", await bundle("index", true));
