// Dawn, installed as `navigator.gpu` so that every engine finds it as it would in a browser.

const navigator = { gpu: undefined as GPU | undefined, userAgent: "node", hardwareConcurrency: 1 };

/** Dawn lives only as long as this object, so the module holds it. */
let dawn: GPU;

/** It is imported only here, so that sections without a GPU run where it is not installed. */
export async function installDawn() {
  const { create, globals } = await import("webgpu");
  Object.assign(globalThis, globals);
  dawn = create(["disable-dawn-features=timestamp_quantization", "enable-dawn-features=vulkan_enable_f16_on_nvidia"]);
  navigator.gpu = dawn;
  Object.defineProperty(globalThis, "navigator", { value: navigator, configurable: true });
}

/** Opens one device with all that any engine asks for, and makes every later request get that device. */
export async function shareDevice() {
  await installDawn();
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
