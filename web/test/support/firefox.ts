// Firefox, which is driven by loading a page that posts its result back.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PAGE, scratchFolder, type Site } from "./server.js";

const PREFERENCES = {
  "dom.webgpu.enabled": true,
  "gfx.webgpu.ignore-blocklist": true,
  // Whatever is not on loopback goes to the test's own server as a proxy, so no other host is reached.
  "network.proxy.type": 1,
  "network.proxy.http": "127.0.0.1",
  "network.proxy.ssl": "127.0.0.1",
  "network.proxy.failover_direct": false,
  "network.proxy.allow_bypass": false,
  "network.dns.disabled": true,
  "network.connectivity-service.enabled": false,
  "network.captive-portal-service.enabled": false,
};

/** Runs a function in a page of `$FIREFOX`, or of the `firefox` on the `PATH`, and gives its result. */
export async function inFirefox<Argument, Result>(
  site: Site,
  work: (argument: Argument) => Promise<Result>,
  argument: Argument,
) {
  const script = `globalThis.__name = (value) => value;
    const outcome = await (${work.toString()})(${JSON.stringify(argument)}).then(
      (result) => ({ result }),
      (error) => ({ error: String(error) }),
    );
    await fetch("/report", { method: "POST", body: JSON.stringify(outcome) });`;
  writeFileSync(join(site.scratch, "firefox.html"), `${PAGE}<script type="module">${script}</script>`);

  const profile = scratchFolder();
  const { port } = new URL(site.url);
  const ports = { "network.proxy.http_port": Number(port), "network.proxy.ssl_port": Number(port) };
  const lines = Object.entries({ ...PREFERENCES, ...ports }).map(
    (pair) => `user_pref(${JSON.stringify(pair).slice(1, -1)});`,
  );
  writeFileSync(join(profile, "user.js"), lines.join("\n"));
  const args = ["--headless", "--no-remote", "--profile", profile, `${site.url}scratch/firefox.html`];
  // In a process group of its own, since the command may be a script that would leave the browser running.
  const browser = spawn(process.env.FIREFOX ?? "firefox", args, { stdio: "ignore", detached: true });
  const exit = once(browser, "exit");
  try {
    const early = exit.then(() => Promise.reject(Error("Firefox ended before the page reported")));
    const report = once(site.reports, "report", { signal: AbortSignal.timeout(240_000) });
    const [body] = (await Promise.race([report, early])) as [string];
    const { result, error } = JSON.parse(body) as { result: Result; error?: string };
    if (error) throw Error(`in Firefox: ${error}`);
    return result;
  } finally {
    if (browser.pid && browser.exitCode === null) process.kill(-browser.pid, "SIGKILL");
    await exit;
  }
}
