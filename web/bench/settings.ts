import { parseArgs } from "node:util";

export const USAGE = `Usage: bench SECTION[,SECTION...] [OPTIONS] PLAN...

Sections, which print one JSON line per row, with times in milliseconds:
  floor     chains of empty dispatches
  profile   each plan alone: wall time, GPU time and the time of each dispatch
  compare   the plans against the peer on the plans' ONNX files, interleaved
  idle      the first decision after a second of idleness, with and without wake()
  cold      bytes in memory to first answer and to the GPU's takeover, in fresh processes without shader caches
  ort       each plan against ONNX Runtime Web as it comes, which runs in a process of its own
  tuned     the same against ONNX Runtime Web at its best
  cpu       our WebAssembly against ONNX Runtime Web's, on one thread, in fresh processes; needs no GPU

Options:
  --peer FILE      the bundle of onepass-webgpu, for compare, idle and cold
  --tuned DIR      the files that scripts/tools/tune_bert.py wrote, for tuned
  --dims LIST      the batch and then other dimensions, such as 1,64 or 1x16,32x128 [1]
  --kinds LIST     changing, repeated or typical options [all that apply to a batch of 1]
  --portable       add each plan again, without the variants that need optional features
  --calls N        calls per round [500]
  --rounds N       rounds, or samples of idle, cold and cpu [3]
  --seconds N      the longest that one round may take [1]
  --backends LIST  for ort [webgpu,wasm]
  --timeout N      seconds before a silent child process is stopped [40]

Fresh processes get this one's node flags, such as --experimental-wasm-relaxed-simd in Node 20.`;

const text = { type: "string" } as const;
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    peer: text,
    tuned: text,
    dims: text,
    kinds: text,
    calls: text,
    rounds: text,
    seconds: text,
    backends: text,
    timeout: text,
    portable: { type: "boolean" },
    child: text,
  },
});

export const settings = {
  sections: positionals[0]?.split(",") ?? [],
  plans: positionals.slice(1),
  peer: values.peer,
  tuned: values.tuned,
  dims: (values.dims ?? "1").split(",").map((dims) => dims.split("x").map(Number)),
  kinds: values.kinds?.split(","),
  portable: values.portable,
  calls: Number(values.calls ?? 500),
  rounds: Number(values.rounds ?? 3),
  seconds: Number(values.seconds ?? 1),
  backends: (values.backends ?? "webgpu,wasm").split(","),
  timeout: Number(values.timeout ?? 40),
  /** The job of a child process, as JSON. */
  child: values.child,
};
