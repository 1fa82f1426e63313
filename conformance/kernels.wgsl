// The kernels of every conformance plan. A workgroup is one invocation and writes one element.

@group(0) @binding(0) var<uniform> header: array<vec4u, 4>;
@group(0) @binding(1) var<uniform> args: array<vec4u, 16>;
@group(0) @binding(2) var<storage, read> source: array<i32>;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;

const INPUTS = 16u;

// result[args.0 + i] = word (args.1 + i) of the source, plus args.2
@compute @workgroup_size(1)
fn echo(@builtin(workgroup_id) id: vec3u) {
    result[args[0].x + id.x] = f32(source[args[0].y + id.x] + i32(args[0].z));
}

// result[i] = byte i of the source, plus the first dimension
@compute @workgroup_size(1)
fn widen(@builtin(workgroup_id) id: vec3u) {
    let byte = extractBits(u32(source[id.x / 4u]), id.x % 4u * 8u, 8u);
    result[id.x] = f32(byte + header[0].x);
}

// result[i] = word i of the source, read as f32
@compute @workgroup_size(1)
fn copy(@builtin(workgroup_id) id: vec3u) {
    result[id.x] = bitcast<f32>(source[id.x]);
}

// result[args.0 ..] = the workgroups along each axis, then the last of the 64 arguments
@compute @workgroup_size(1)
fn measure(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) count: vec3u) {
    if all(id == vec3u()) {
        let values = vec4f(vec4u(count, args[15].w));
        for (var i = 0u; i < 4u; i++) {
            result[args[0].x + i] = values[i];
        }
    }
}

fn sum(start: u32, count: u32) -> f32 {
    var total = 0;
    for (var i = 0u; i < count; i++) {
        total += source[INPUTS + start + i];
    }
    return f32(total);
}

// The inputs are the five text roles, for a batch of one. In thousandths, a filled slot's logit is
// (the context's ids + its own ids) + 10 * (the two masks) + 1000 * (length + letters).
@compute @workgroup_size(1)
fn score(@builtin(workgroup_id) id: vec3u) {
    let length = header[0].y;
    let letters = header[0].z;
    let slots = 3u;
    let option = 2u * length + id.x * letters;
    let ids = sum(0u, length) + sum(option, letters);
    let masks = sum(length, length) + sum(option + slots * letters, letters);
    let filled = sum(2u * (length + slots * letters) + id.x, 1u);
    result[id.x] = filled * ((ids + 10.0 * masks) / 1000.0 + f32(length + letters));
}
