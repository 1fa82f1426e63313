/** Every cause of failure, and what to do about it. */
export const REMEDIES = {
  "insecure-context": "Browsers offer WebGPU only over HTTPS or on localhost.",
  "no-webgpu": "This browser or device has no WebGPU adapter. oneplan/fallback runs without one.",
  "software-adapter": "The adapter runs on the CPU, slowly. Use oneplan/fallback, or pass allowSoftware.",
  download: "Check the URL, and that the plan's files are served from the plan's folder.",
  "html-page": "The server sent a page in place of the file. Check the URL.",
  "lfs-pointer": "This is a Git LFS pointer, not the file. Run `git lfs pull` before deploying.",
  "hash-mismatch": "The file has changed since the plan was made. Run `oneplan compile` again.",
  "bad-plan": "The plan is damaged or from another version. Run `oneplan compile` again.",
  "probe-failed": "This GPU or driver computes wrongly. oneplan/fallback switches to the CPU.",
  "device-limits":
    "This device, perhaps in compatibility mode, is too small for the plan. oneplan/fallback uses the CPU.",
  "out-of-memory": "Free some GPU memory, or shrink the model with `oneplan quantize`. oneplan/fallback uses the CPU.",
  "device-lost": "The browser took the GPU away. Load the model again.",
  "bad-input": "model.plan.inputs lists each input's shape and range. To cut long text, pass truncate.",
  disposed: "Load the model again.",
  "no-fallback": "onnxruntime-web must be installed, reachable, and able to run the ONNX file alone.",
  "unsupported-model": "docs/supported.md lists what oneplan compiles.",
  "unreadable-model": "Pass the bytes of an ONNX file, and any external data beside it.",
};
