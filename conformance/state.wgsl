// A second module, whose kernels use the state in group 1.

@group(0) @binding(2) var<storage, read> source: array<i32>;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;
@group(1) @binding(0) var<storage, read_write> total: array<i32>;
@group(1) @binding(1) var<storage, read_write> calls: array<i32>;

// Adds the first input to the total and counts the call. The result is the two.
@compute @workgroup_size(1)
fn accumulate() {
    total[0] += source[16];
    calls[0] += 1;
    result[0] = f32(total[0]);
    result[1] = f32(calls[0]);
}
