// npm run demo -- [--model FLOAT.onnx] [--port N]

import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { preview } from "vite";
import { buildSite, EXAMPLE } from "./site.js";
import { WEB } from "./tools.js";

const SITE = join(WEB, "build", "demo");

const { values } = parseArgs({
  options: { model: { type: "string", default: EXAMPLE }, port: { type: "string", default: "4173" } },
});
// npm runs scripts in the package's folder, but the path is relative to where the user stands.
buildSite(SITE, resolve(process.env.INIT_CWD ?? ".", values.model));
const server = await preview({
  configFile: false,
  appType: "mpa",
  build: { outDir: SITE },
  preview: { host: "127.0.0.1", port: Number(values.port) },
});
console.log(`The demo is at ${server.resolvedUrls!.local[0]} and its static files are in ${SITE}`);
