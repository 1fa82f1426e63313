// Builds the package into dist/ and prints the size of each file. --no-wasm leaves the compiler's module as it is.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { build, type BuildOptions, type Plugin } from "esbuild";
import { buildWasm, WEB } from "./tools.js";

/** Makes the other entry points throw the player's own class, so that `instanceof` works. */
const sharedErrorType: Plugin = {
  name: "shared-error-type",
  setup: (hooks) => hooks.onResolve({ filter: /error-type\.js$/ }, () => ({ path: "oneplan", external: true })),
};

async function bundle(entry: string, options: BuildOptions = {}) {
  const { outputFiles } = await build({
    absWorkingDir: WEB,
    entryPoints: [`src/${entry}.ts`],
    bundle: true,
    format: "esm",
    target: "es2022",
    external: ["oneplan", "onnxruntime-web"],
    minify: true,
    ...options,
    write: false,
  });
  return outputFiles[0].text;
}

function emit(name: string, contents: string | Buffer) {
  writeFileSync(join(WEB, "dist", name), contents);
  console.log(`dist/${name}: ${Buffer.byteLength(contents)} bytes, ${gzipSync(contents, { level: 9 }).length} gzipped`);
}

mkdirSync(join(WEB, "dist"), { recursive: true });
emit("index.js", await bundle("index"));
for (const entry of ["fallback", "compiler"]) emit(`${entry}.js`, await bundle(entry, { plugins: [sharedErrorType] }));
if (!process.argv.includes("--no-wasm"))
  emit("compiler.wasm", readFileSync(buildWasm("compiler", "oneplan_wasm.wasm")));
