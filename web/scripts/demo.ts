// npm run demo -- [--model FLOAT.onnx] [--port N]

import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { buildSite, EXAMPLE, serveSite, SITE } from "./site.js";

const { values } = parseArgs({
  options: { model: { type: "string", default: EXAMPLE }, port: { type: "string", default: "4173" } },
});
// npm runs scripts in the package's folder, but the path is relative to where the user stands.
await buildSite(resolve(process.env.INIT_CWD ?? ".", values.model));
const { url } = await serveSite(Number(values.port));
console.log(`The demo is at ${url} and its static files are in ${SITE}`);
