// Builds the package into dist/ and prints the size of each file. --no-wasm leaves the compiler's module as it is.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { build, type BuildOptions, type Plugin } from "esbuild";
import { minify } from "uglify-js";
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
    define: { VERBOSE: "true" },
    ...options,
    write: false,
  });
  return outputFiles[0].text;
}

/** Minifiers shorten only local names, so this gives local names to the words that the player repeats most. */
function aliasWords(source: string) {
  const [properties, globals] = [
    ["dims", "indexOf", "length", "map", "subarray", "writeBuffer"],
    ["Float32Array", "Int32Array", "Promise", "Uint8Array"],
  ];
  const names = [...properties.map((name) => `$${name} = "${name}"`), ...globals.map((name) => `$${name} = ${name}`)];
  const body = source
    .replace(RegExp(`(?<=[\\w)\\]])\\.(${properties.join("|")})\\b`, "g"), "[$$$1]")
    .replace(RegExp(`\\b(${globals.join("|")})\\b`, "g"), "$$$1");
  return `var ${names.join()};${body}`;
}

function shrink(source: string) {
  const compress = { passes: 3, pure_getters: true, hoist_vars: true };
  const { code, error } = minify(aliasWords(source), { module: true, compress });
  if (error) throw error;
  return code;
}

function emit(name: string, contents: string | Buffer) {
  writeFileSync(join(WEB, "dist", name), contents);
  console.log(`dist/${name}: ${Buffer.byteLength(contents)} bytes, ${gzipSync(contents, { level: 9 }).length} gzipped`);
}

mkdirSync(join(WEB, "dist"), { recursive: true });
emit("index.js", shrink(await bundle("index", { minifySyntax: true, define: { VERBOSE: "false" } })));
emit("index.dev.js", await bundle("index"));
for (const entry of ["fallback", "compiler"]) emit(`${entry}.js`, await bundle(entry, { plugins: [sharedErrorType] }));
if (!process.argv.includes("--no-wasm"))
  emit("compiler.wasm", readFileSync(buildWasm("compiler", "oneplan_wasm.wasm")));
