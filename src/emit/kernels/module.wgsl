## The constants, bindings and functions that kernels share. Minifying drops those that none uses.
##
## @param pages         How many buffers of weights every kernel binds
## @param page_units    The units of 16 bytes in a full one
## @param header_words  The words of the call buffer that come before its inputs
## @param half_scale    What weights are multiplied by before they are held in f16

const PAGE_UNITS = {{ page_units }};
const HEADER_WORDS = {{ header_words }};
const HALF_SCALE = {{ half_scale | literal }};
const LOWEST = -3.4028234e38f;

// The size of each dimension, and in the last word a bit for each input that has changed.
@group(0) @binding(0) var<uniform> header: array<vec4u, 4>;
@group(0) @binding(1) var<uniform> arguments: array<vec4u, 16>;
#for page in range(pages)
@group(0) @binding({{ 2 + page }}) var<storage> page{{ page }}: array<vec4u>;
#endfor
@group(0) @binding({{ 2 + pages }}) var<storage, read_write> packed: array<vec4u>;
@group(0) @binding({{ 2 + pages }}) var<storage> inputs: array<i32>;
@group(0) @binding({{ 3 + pages }}) var<storage, read_write> scratch: array<vec4f>;
@group(0) @binding({{ 4 + pages }}) var<storage, read_write> results: array<f32>;

// Indexing the quad by a variable would compile to branches.
fn argument(i: u32) -> u32 {
    return dot(arguments[i / 4], vec4u(component(i % 4)));
}

// An argument that each load gives as its difference from the one before. They follow argument 0.
fn summed_argument(last: u32, step: u32) -> u32 {
    var total = 0u;
    for (var i = last % step; i <= last; i += step) { total += argument(1 + i); }
    return total;
}

fn floats(v: vec4u) -> vec4f {
    return bitcast<vec4f>(v);
}

fn halves(v: vec4u, i: u32) -> vec4f {
    let pair = select(v.xy, v.zw, i % 2 == 1);
    return vec4f(unpack2x16float(pair.x), unpack2x16float(pair.y)) * (1 / HALF_SCALE);
}

// The bits that `halves` reads. Below 2^-14, f16 counts in steps of 2^-24.
fn to_half(x: f32) -> u32 {
    let rounded = select(x, round(x * 16777216) / 16777216, abs(x) < 1. / 16384);
    return pack2x16float(vec2f(rounded * HALF_SCALE, 0));
}

// An f16 of the model's file. Unpacking may flush a subnormal one to zero.
fn from_half(bits: u32) -> f32 {
    let tiny = f32(bits & 1023) / select(16777216., -16777216., (bits & 0x8000) > 0);
    return select(unpack2x16float(bits).x, tiny, (bits & 0x7c00) == 0);
}

// Picks component `i`. FXC, a compiler for Direct3D, cannot store to one by a variable.
fn component(i: u32) -> vec4<bool> {
    return vec4u(i) == vec4u(0, 1, 2, 3);
}

// Takes the codes of row `i` from a unit, its zeros and its scales. Each goes to the top of the
// mantissa of 256, which is far faster than converting it. Scaling comes last, so that a weight of
// zero is exactly zero.
fn dequantize(v: array<vec4u, 3>, i: u32, shift: u32, mask: u32, least: u32) -> vec4f {
    let word = v[0][i] >> shift;
    let codes = vec4u(word << 15, word << 7, word >> 1, word >> 9) & vec4u(mask << 15);
    let offset = f32(bitcast<i32>(least)) - 256 - floats(v[1]);
    return (floats(codes | vec4u(0x43800000)) + offset) * floats(v[2]);
}

// `v + block * x`, in the order that makes every operation a fused multiply-add.
fn accumulate(v: vec4f, block: mat4x4f, x: vec4f) -> vec4f {
    return v + block[0] * x.x + block[1] * x.y + block[2] * x.z + block[3] * x.w;
}

fn trim(v: vec4f, column: u32, width: u32) -> vec4f {
    return select(vec4f(), v, column * 4 + vec4u(0, 1, 2, 3) < vec4u(width));
}

fn sum_and_squares(v: vec4f) -> vec4f {
    return vec4f(dot(v, vec4f(1)), dot(v, v), 0, 0);
}

// A row's mean and inverse deviation, from the sums of its distances to `pivot`. A pivot from
// the row itself keeps the subtraction accurate, however far from zero the row lies.
fn moments_of(total: vec4f, pivot: f32, epsilon: f32) -> vec2f {
    return vec2f(pivot + total.x, inverseSqrt(max(total.y - total.x * total.x, 0) + epsilon));
}

fn normalised(v: vec4f, moments: vec2f, gain: vec4f, shift: vec4f) -> vec4f {
    return (v - moments.x) * moments.y * gain + shift;
}

// `exp(v - top)`. Halving first keeps the distance between any two floats finite.
fn exp_below(v: vec4f, top: vec4f) -> vec4f {
    return exp(2 * max(v * .5 - top * .5, vec4f(-60)));
}

// The functions of a map's formula.

fn max_of(a: vec4f, b: vec4f) -> vec4f {
    return max(a, b);
}

fn where_of(truth: vec4f, then: vec4f, otherwise: vec4f) -> vec4f {
    return select(otherwise, then, truth != vec4f());
}

// By its bits, since a driver may take `v != v` to be false.
fn isnan_of(v: vec4f) -> vec4f {
    return vec4f((bitcast<vec4u>(v) & vec4u(0x7fffffff)) > vec4u(0x7f800000));
}

fn reciprocal_of(v: vec4f) -> vec4f {
    return 1 / v;
}

fn sqrt_of(v: vec4f) -> vec4f {
    return sqrt(v);
}

fn relu_of(v: vec4f) -> vec4f {
    return max(v, vec4f());
}

fn sigmoid_of(v: vec4f) -> vec4f {
    return 1 / (1 + exp(-clamp(v, vec4f(-80), vec4f(80))));
}

// A later norm can blow a tiny result up, so the next three are accurate relative to their own
// size. Each takes a series where its closed form would cancel.

// The built-in function may also overflow for large arguments.
fn tanh_of(v: vec4f) -> vec4f {
    let x = clamp(v, vec4f(-10), vec4f(10));
    let square = x * x;
    let near = x * (((-17. / 315 * square + 2. / 15) * square - 1. / 3) * square + 1);
    return select(1 - 2 / (1 + exp(2 * x)), near, square < vec4f(1. / 16));
}

// `log(1 + x)` is `2 * atanh(x / (2 + x))`.
fn softplus_of(v: vec4f) -> vec4f {
    let x = exp(-min(abs(v), vec4f(80)));
    let t = x / (2 + x);
    let square = t * t;
    let series = ((((square / 11 + 1. / 9) * square + 1. / 7) * square + .2) * square + 1. / 3) * square + 1;
    return max(v, vec4f()) + 2 * t * series;
}

// Away from 0, Abramowitz and Stegun 7.1.26, which is within 1.5e-7.
fn erf_of(v: vec4f) -> vec4f {
    let x = min(abs(v), vec4f(8));
    let square = x * x;
    let near = 1.128379167 * x * (((.1 - square / 42) * square - 1. / 3) * square + 1);
    let t = 1 / (1 + .3275911 * x);
    let series = (((1.061405429 * t - 1.453152027) * t + 1.421413741) * t - .284496736) * t + .254829592;
    return sign(v) * select(1 - series * t * exp(-square), near, square < vec4f(1. / 16));
}

// Division may be a little off, which must not move a whole quotient past a later `floor`.
fn divide(a: f32, b: f32) -> f32 {
    let whole = round(a / b);
    return select(a / b, whole, whole * b == a);
}
