// GPU time of any engine, measured from outside it: the device adds timestamps to its compute passes.

const QUERIES = 4096;

/** One timed pass: where its two timestamps go, and the entry points that it ran. */
interface Span {
  query: number;
  kernels: string[];
}

export interface Lap {
  kernels: string[];
  ms: number;
}

export class Stopwatch {
  private readonly querySet: GPUQuerySet;
  private readonly resolved: GPUBuffer;
  private readonly readback: GPUBuffer;
  private readonly entryPoints = new WeakMap<GPUComputePipeline, string>();
  private readonly spans = new WeakMap<GPUCommandBuffer, Span[]>();
  private submitted: Span[] = [];
  private nextQuery = 0;

  constructor(private readonly device: GPUDevice) {
    const { QUERY_RESOLVE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    this.querySet = device.createQuerySet({ type: "timestamp", count: QUERIES });
    this.resolved = device.createBuffer({ size: 8 * QUERIES, usage: QUERY_RESOLVE | COPY_SRC });
    this.readback = device.createBuffer({ size: 8 * QUERIES, usage: MAP_READ | COPY_DST });
    const create = device.createComputePipelineAsync.bind(device);
    device.createComputePipelineAsync = async (descriptor) => {
      const pipeline = await create(descriptor);
      this.entryPoints.set(pipeline, descriptor.compute.entryPoint ?? "");
      return pipeline;
    };
  }

  /** The laps of `calls` calls: one per pass, or with `perDispatch` one per dispatch. */
  async time(call: () => Promise<unknown>, calls: number, perDispatch = false) {
    const restore = this.instrument(perDispatch);
    const results: Lap[][] = [];
    try {
      // This one may use commands that were recorded earlier, without timestamps.
      await call();
      while (results.length < calls) {
        this.submitted = [];
        await call();
        results.push(await this.read(this.submitted));
      }
    } finally {
      restore();
    }
    await call();
    return results;
  }

  private instrument(perDispatch: boolean) {
    const { device } = this;
    const { queue } = device;
    const queuePrototype = Object.getPrototypeOf(queue) as GPUQueue;
    const createEncoder = device.createCommandEncoder.bind(device);
    const submit = queue.submit.bind(queue);
    const original = Object.getOwnPropertyDescriptor(queuePrototype, "submit")!;
    device.createCommandEncoder = () => this.timedEncoder(createEncoder(), perDispatch);
    queuePrototype.submit = (commands) => {
      for (const buffer of commands) this.submitted.push(...(this.spans.get(buffer) ?? []));
      return submit(commands);
    };
    return () => {
      Reflect.deleteProperty(device, "createCommandEncoder");
      Object.defineProperty(queuePrototype, "submit", original);
    };
  }

  private timedEncoder(encoder: GPUCommandEncoder, perDispatch: boolean) {
    const spans: Span[] = [];
    const begin = encoder.beginComputePass.bind(encoder);
    const finish = encoder.finish.bind(encoder);
    const beginTimed = () => {
      const query = (this.nextQuery = (this.nextQuery + 2) % QUERIES);
      spans.push({ query, kernels: [] });
      const timestampWrites = {
        querySet: this.querySet,
        beginningOfPassWriteIndex: query,
        endOfPassWriteIndex: query + 1,
      };
      return begin({ timestampWrites });
    };
    encoder.beginComputePass = () => {
      let pass: GPUComputePassEncoder | undefined;
      return {
        setPipeline: (pipeline: GPUComputePipeline) => {
          if (perDispatch) pass?.end();
          if (perDispatch || !pass) pass = beginTimed();
          spans.at(-1)!.kernels.push(this.entryPoints.get(pipeline) ?? "");
          pass.setPipeline(pipeline);
        },
        setBindGroup: (index: number, group: GPUBindGroup) => pass!.setBindGroup(index, group),
        dispatchWorkgroups: (x: number, y = 1, z = 1) => pass!.dispatchWorkgroups(x, y, z),
        end: () => pass?.end(),
      } as unknown as GPUComputePassEncoder;
    };
    encoder.finish = () => {
      const buffer = finish();
      this.spans.set(buffer, spans);
      return buffer;
    };
    return encoder;
  }

  private async read(spans: Span[]) {
    const encoder = this.device.createCommandEncoder();
    encoder.resolveQuerySet(this.querySet, 0, QUERIES, this.resolved, 0);
    encoder.copyBufferToBuffer(this.resolved, 0, this.readback, 0, 8 * QUERIES);
    this.device.queue.submit([encoder.finish()]);
    await this.readback.mapAsync(GPUMapMode.READ);
    const stamps = new BigUint64Array(this.readback.getMappedRange());
    const laps = spans.map(({ query, kernels }) => ({ kernels, ms: Number(stamps[query + 1] - stamps[query]) / 1e6 }));
    this.readback.unmap();
    return laps;
  }
}
