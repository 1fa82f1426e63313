// Two rules that WebKit adds to WebGPU, enforced in another browser.

/** What the shim counts, for tests to read. */
declare global {
  var unsubmitted: number;
}

/** Runs in a page before its scripts. A broken rule throws, and so fails whatever broke it. */
export function enforceWebKitRules() {
  if (!globalThis.GPUDevice) return;
  const MOST_UNSUBMITTED = 1000;
  globalThis.unsubmitted = 0;

  const copy = Reflect.get(GPUCommandEncoder.prototype, "copyBufferToBuffer") as (...args: unknown[]) => undefined;
  GPUCommandEncoder.prototype.copyBufferToBuffer = function (...args: unknown[]) {
    const destination = args.findLast((argument) => argument instanceof GPUBuffer)!;
    if (destination.mapState != "unmapped") throw Error("WebKit records no copy into a buffer that is being mapped");
    return copy.apply(this, args);
  };

  // No garbage collector is counted on, as none need run in time.
  const create = Reflect.get(GPUDevice.prototype, "createCommandEncoder");
  GPUDevice.prototype.createCommandEncoder = function (descriptor) {
    if (++globalThis.unsubmitted >= MOST_UNSUBMITTED) throw Error("WebKit loses a device with unsubmitted commands");
    return create.call(this, descriptor);
  };
  const submit = Reflect.get(GPUQueue.prototype, "submit");
  GPUQueue.prototype.submit = function (commands) {
    globalThis.unsubmitted -= [...commands].length;
    return submit.call(this, commands);
  };
}
