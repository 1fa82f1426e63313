// What travels to a visitor. docs/limits.md states the budgets.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { WEB } from "../../scripts/tools.js";

export const KB = 1024;
export const GPU_PLAYER = join(WEB, "dist", "webgpu.js");
/** All that `oneplan` imports. */
export const WHOLE_PLAYER = [join(WEB, "dist", "index.js"), GPU_PLAYER];

export const gzippedSize = (path: string) => gzipSync(readFileSync(path), { level: 9 }).length;
