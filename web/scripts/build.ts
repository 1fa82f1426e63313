// Builds the package into dist/ and prints the size of each file. --no-compiler leaves the compiler's module as it is.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { build, type BuildOptions, type Plugin } from "esbuild";
import { embeddedBuilds } from "./embed.js";
import { buildWasm, WEB } from "./tools.js";

/** Leaves a source file out of a bundle, which imports its names from another file of dist/. */
const takeFrom = (file: string, source: RegExp): Plugin => ({
  name: `take-from-${file}`,
  setup: (hooks) => hooks.onResolve({ filter: source }, () => ({ path: `./${file}`, external: true })),
});

/** Every entry point throws the GPU player's own class, so that `instanceof` works. */
const sharedErrorType = takeFrom("webgpu.js", /\/error-type\.js$/);

const ENTRIES: Record<string, BuildOptions> = {
  webgpu: {},
  index: { plugins: [sharedErrorType, embeddedBuilds] },
  compiler: { plugins: [sharedErrorType, takeFrom("index.js", /^\.\/index\.js$/)] },
};

async function bundle(entry: string, options: BuildOptions) {
  const { outputFiles } = await build({
    absWorkingDir: WEB,
    entryPoints: [`src/${entry}.ts`],
    bundle: true,
    format: "esm",
    target: "es2022",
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
for (const [entry, options] of Object.entries(ENTRIES)) emit(`${entry}.js`, await bundle(entry, options));
if (!process.argv.includes("--no-compiler"))
  emit("compiler.wasm", readFileSync(buildWasm("compiler", "oneplan_wasm.wasm")));
