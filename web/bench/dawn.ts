// Dawn, installed as `navigator.gpu` so that every engine finds it as it would in a browser.

import { create, globals } from "webgpu";

Object.assign(globalThis, globals);

/** Dawn lives only as long as this object, so the module holds it. */
export const dawn = create([
  "disable-dawn-features=timestamp_quantization",
  "enable-dawn-features=vulkan_enable_f16_on_nvidia",
]);

// Dawn's promises do not keep Node's event loop alive, and an idle loop blocks until V8's background
// work ends. V8 takes minutes to optimise ONNX Runtime's WebAssembly, which then seems to hang.
setInterval(() => undefined, 1000);

const navigator = { gpu: dawn, userAgent: "node", hardwareConcurrency: 1 };
Object.defineProperty(globalThis, "navigator", { value: navigator, configurable: true });

/** Opens one device with all that any engine asks for, and makes every later request get that device. */
export async function shareDevice() {
  const adapter = await dawn.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw Error("Dawn found no adapter");
  const { info, features, limits } = adapter;
  const wanted = ["timestamp-query", "shader-f16", "subgroups"] as GPUFeatureName[];
  const names = Object.getOwnPropertyNames(Object.getPrototypeOf(limits)) as (keyof GPUSupportedLimits)[];
  const raised = names.filter((name) => /^max(Compute|Storage|Buffer)/.test(name));
  const device = await adapter.requestDevice({
    requiredFeatures: wanted.filter((feature) => features.has(feature)),
    requiredLimits: Object.fromEntries(raised.map((name) => [name, Number(limits[name])])),
  });
  const shared = {
    info,
    features: device.features,
    limits: device.limits,
    requestDevice: () => Promise.resolve(device),
  };
  navigator.gpu = { requestAdapter: () => Promise.resolve(shared) } as unknown as GPU;
  return { device, adapter: `${info.device} (${info.description})` };
}
