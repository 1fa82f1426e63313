## A matrix product for many rows. A workgroup stages a slab of both operands, and fetches the next
## slab into registers while it multiplies this one.
##
## @param rows      The rows of `x`
## @param live      A tile is skipped unless this holds for one of its rows
## @param x         The left operand
## @param norm      The norm that `x` goes through first, if any, and its width
## @param matrix    The right operand
## @param depth     Its rows, in quads
## @param quads     Its columns, in quads
## @param tile      How threads share a tile
## @param bias      The bias
## @param epilogue  The program that each quad of the product goes through
## @param out       Where the result goes
#from "parts/memory" import quad, return_unless_live, size
#from "parts/program" import program
#from "parts/prologue" import pivot, save
#from "parts/weights" import decode, fetch, fetched_type, vector

#set threads = tile.rows // tile.rows_each * tile.quads // tile.quads_each * tile.splits
#set smem_sizes = [
    tile.rows * (tile.depth + 1) + 4 * tile.depth * tile.quads,
    threads * tile.rows_each if tile.splits > 1 else 0,
]

#macro within_depth(k)
    {% if tile.is_ragged %}min({{ k }}, depth - 1){% else %}{{ k }}{% endif %}
#endmacro

## Runs the caller for each row of `x` that this thread fetches.
#macro for_each_own_row()
for (var n = 0u; n < X_EACH; n++) {
    let row = min(first + n * (THREADS / DEPTH) + thread / DEPTH, end - 1);
    {{ caller() }}
}
#endmacro

#macro fetch_slab()
let column = {{ within_depth("top + x_lane") }};
#if norm
gain = {{ vector(norm[0].gain, "column") }};
shift = {{ vector(norm[0].shift, "column") }};
#endif
#call for_each_own_row()
    next_x[n] = {{ quad(x, "row", "column") }};
#endcall
for (var n = 0u; n < W_EACH; n++) {
    let line = n * (THREADS / QUADS) + thread / QUADS;
    let k = {{ within_depth("top + line / 4") }};
    next_w[n] = {{ fetch(matrix, "k", "(line % 4)", "w_column") }};
}
#endmacro

var<workgroup> {{ name }}_smem: array<vec4f, {{ smem_sizes | max }}>;

@compute @workgroup_size({{ threads }})
fn {{ name }}(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    const THREADS = {{ threads }};
    const ROWS = {{ tile.rows }};
    const QUADS = {{ tile.quads }};
    const DEPTH = {{ tile.depth }};
    const SPLITS = {{ tile.splits }};
    const ROWS_EACH = {{ tile.rows_each }};
    const QUADS_EACH = {{ tile.quads_each }};
    const TEAMS = ROWS / ROWS_EACH;
    const LANES = QUADS / QUADS_EACH;
    const X_EACH = ROWS * DEPTH / THREADS;
    const W_EACH = 4 * DEPTH * QUADS / THREADS;
    // The odd pitch puts neighbouring rows in different banks. The weights lie after the rows.
    const PITCH = DEPTH + 1;
    const W_START = ROWS * PITCH;
    let smem = &{{ name }}_smem;
    {{ arguments }}
    let depth = {{ depth }};
    let quads = {{ quads }};
    let first = group.y * ROWS;
    let end = {{ size(rows) }};
    let left = group.x * QUADS;
    if first >= end || left >= quads { return; }
    {{ return_unless_live(live) }}

    // Of four neighbouring threads, two share their rows and two their columns, which halves
    // the time of both their loads.
    let lane = thread / 2 % LANES;
    let team = thread / (2 * LANES) % (TEAMS / 2) * 2 + thread % 2;
    let split = thread / (LANES * TEAMS) % SPLITS;
    let x_lane = thread % DEPTH;
    let w_column = min(left + thread % QUADS, quads - 1);

    var next_x: array<vec4f, X_EACH>;
    var next_w: array<{{ fetched_type(matrix) }}, W_EACH>;
    #if norm
    var gain: vec4f;
    var shift: vec4f;
    #endif
    var top = 0u;
    {
        {{ fetch_slab() }}
    }

    #if norm
    #set width = norm[1]
    #set batch = [ceil(16, tile.rows * tile.depth // threads), ceil(width, 4 * tile.depth)] | min
    // The moments of each row, with BATCH loads of it under way at once.
    const WIDTH = {{ width }};
    const BATCH = {{ batch }};
    var totals: array<vec4f, X_EACH>;
    #call for_each_own_row()
        totals[n].z = {{ pivot(quad(x, "row", 0), width) }};
    #endcall
    for (var turn = 0u; turn < {{ ceil(width, 4 * tile.depth * batch) }}; turn++) {
        for (var i = 0u; i < BATCH; i++) {
            let column = (turn * BATCH + i) * DEPTH + x_lane;
            #call for_each_own_row()
                #if width % (4 * tile.depth * batch)
                totals[n] += sum_and_squares(trim({{ quad(x, "row", "min(column, depth - 1)") }} - totals[n].z, column, WIDTH));
                #else
                totals[n] += sum_and_squares({{ quad(x, "row", "column") }} - totals[n].z);
                #endif
            #endcall
        }
    }
    for (var n = 0u; n < X_EACH; n++) { smem[n * THREADS + thread] = totals[n]; }
    workgroupBarrier();
    var moments: array<vec2f, X_EACH>;
    for (var n = 0u; n < X_EACH; n++) {
        var total = vec4f();
        for (var i = 0u; i < DEPTH; i++) { total += smem[n * THREADS + thread - x_lane + i]; }
        moments[n] = moments_of(total / WIDTH, totals[n].z, {{ norm[0].epsilon | literal }});
    }
    #endif

    var sums: array<array<vec4f, ROWS_EACH>, QUADS_EACH>;
    while top < depth {
        workgroupBarrier();
        #call for_each_own_row()
            var v = next_x[n];
            #if norm
            let column = {{ within_depth("top + x_lane") }};
            v = normalised(v, moments[n], gain, shift);
            {{ save(norm[0].save) }}
            #endif
            #if tile.is_ragged
            if top + x_lane >= depth { v = vec4f(); }
            #endif
            let at = n * THREADS + thread;
            smem[at + at / DEPTH] = v;
        #endcall
        for (var n = 0u; n < W_EACH; n++) {
            let line = n * (THREADS / QUADS) + thread / QUADS;
            smem[W_START + n * THREADS + thread] = {{ decode(matrix, "next_w[n]", "line % 4", "w_column") }};
        }
        workgroupBarrier();

        // The branch keeps a driver from moving these loads to the end of the loop.
        top += DEPTH;
        if top < depth {
            {{ fetch_slab() }}
        }

        ## This loop and the next are written out, since they are too long for a driver to unroll.
        #for i in range(tile.depth // tile.splits)
        for (var j = 0u; j < QUADS_EACH; j++) {
            let step = {{ i }} * SPLITS + split;
            let at = W_START + step * (4 * QUADS) + lane + j * LANES;
            let block = mat4x4f(smem[at], smem[at + QUADS], smem[at + 2 * QUADS], smem[at + 3 * QUADS]);
            for (var r = 0u; r < ROWS_EACH; r++) {
                sums[j][r] = accumulate(sums[j][r], block, smem[(team + r * TEAMS) * PITCH + step]);
            }
        }
        #endfor
    }

    // The epilogue. Every load comes before the first store, or each would wait for the one before.
    #for j in range(tile.quads_each)
    {
        const J = {{ j }};
        #if tile.splits > 1
        workgroupBarrier();
        for (var r = 0u; r < ROWS_EACH; r++) { smem[r * THREADS + thread] = sums[J][r]; }
        workgroupBarrier();
        #endif
        let column = min(left + lane + J * LANES, quads - 1);
        for (var r = 0u; r < ROWS_EACH / SPLITS; r++) {
            let line = r * SPLITS + split;
            let row = min(first + team + line * TEAMS, end - 1);
            var v = {{ vector(bias, "column") }};
            #if tile.splits > 1
            for (var part = 0u; part < SPLITS; part++) {
                v += smem[line * THREADS + part * (LANES * TEAMS) + thread % (LANES * TEAMS)];
            }
            #else
            v += sums[J][r];
            #endif
            {{ program(epilogue) }}
            sums[J][r] = v;
        }
        for (var r = 0u; r < ROWS_EACH / SPLITS; r++) {
            let row = first + team + (r * SPLITS + split) * TEAMS;
            if row < end && left + lane + J * LANES < quads { {{ quad(out, "row", "column") }} = sums[J][r]; }
        }
    }
    #endfor
}
