// The Rust programs that the package, the demo and the tests need.

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const REPOSITORY = fileURLToPath(new URL("../../", import.meta.url));
export const WEB = join(REPOSITORY, "web");

const WASM = "wasm32-unknown-unknown";
const CONDA_PREFIX = join(REPOSITORY, "target", "wasm-toolchain");

let cli = process.env.ONEPLAN;

/** Runs `$ONEPLAN`, or else this checkout's CLI, which it builds first. */
export function oneplan(...args: string[]) {
  if (!cli) {
    execFileSync("cargo", ["build", "--quiet"], { cwd: REPOSITORY, stdio: "inherit" });
    cli = join(process.env.CARGO_TARGET_DIR ?? join(REPOSITORY, "target"), "debug", "oneplan");
  }
  return execFileSync(cli, args, { encoding: "utf8", stdio: "pipe" });
}

/** A `PATH` whose Rust builds WebAssembly: the present one if it does, or else conda-forge's. */
function wasmToolchain() {
  const libraries = execFileSync("rustc", ["--print", "target-libdir", "--target", WASM], { encoding: "utf8" });
  if (existsSync(libraries.trim())) return process.env.PATH;
  if (!existsSync(join(CONDA_PREFIX, "lib", "rustlib", WASM))) {
    const packages = ["rust", `rust-std-${WASM}`];
    try {
      execFileSync("micromamba", ["create", "-qyp", CONDA_PREFIX, "-c", "conda-forge", ...packages], {
        stdio: "inherit",
      });
    } catch (cause) {
      throw Error(`Rust cannot build WebAssembly here: run \`rustup target add ${WASM}\``, { cause });
    }
  }
  return join(CONDA_PREFIX, "bin") + delimiter + process.env.PATH;
}

interface WasmBuild {
  profile?: string;
  /** WebAssembly features to turn on. Each set builds in a folder of its own, so that none undoes another's work. */
  features?: string[];
}

/** Builds the crate in a folder of web/ for WebAssembly, and gives the module's path. */
export function buildWasm(folder: string, module: string, { profile = "wasm", features = [] }: WasmBuild = {}) {
  const target = join(REPOSITORY, "target", ["web", ...features].join("-"));
  const flags = [
    // The solver depends on `rand`, for a player that the demo does not use.
    '--cfg=getrandom_backend="unsupported"',
    // Panic messages would otherwise carry this machine's paths into the package.
    `--remap-path-prefix=${homedir()}=~`,
    ...features.map((feature) => `-Ctarget-feature=+${feature}`),
  ];
  execFileSync("cargo", ["build", "--locked", "--profile", profile, "--target", WASM, "--target-dir", target], {
    cwd: join(WEB, folder),
    env: { ...process.env, PATH: wasmToolchain(), CARGO_ENCODED_RUSTFLAGS: flags.join("\x1f") },
    stdio: "inherit",
  });
  return join(target, WASM, profile, module);
}
