// A second module, for floats and repeats.

@group(0) @binding(1) var<uniform> args: array<vec4u, 16>;
@group(0) @binding(2) var<storage, read> source: array<i32>;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;

const INPUTS = 16u;

// result[i] = element i of the second input, which is f32, times the first input, which is one i32
@compute @workgroup_size(1)
fn scale(@builtin(workgroup_id) id: vec3u) {
    result[id.x] = bitcast<f32>(source[INPUTS + 1u + id.x]) * f32(source[INPUTS]);
}

// result[0] = result[0] * args.0 + args.1
@compute @workgroup_size(1)
fn advance() {
    result[0] = result[0] * f32(args[0].x) + f32(args[0].y);
}
