## Computes the whole rows of a tile, and hands each quad `v` to the caller.
## Needs ROWS, THREADS, first, end and smem.
#from "parts/memory" import for_each_quad, quad
#from "parts/program" import program
#from "parts/weights" import vector

## A number among a row's own, from its first quad, to measure the others from.
#macro pivot(v, width)
    {% if width < 4 %}{{ v }}.x{% else %}dot({{ v }}, vec4f(.25)){% endif %}
#endmacro

## Every workgroup along a row computes the same, so the first alone writes it.
#macro save(tensor)
    #if tensor
    if group.x == 0 { {{ quad(tensor, "row", "column") }} = v; }
    #endif
#endmacro

## A quad of the row, while it waits for the row's sums.
#macro held(it, column)
    #if it.tile.is_staged
    smem[line * QUADS + {{ column }}]
    #else
    {{ quad(it.save, "first", column) }}
    #endif
#endmacro

#macro run_prologue(it)
#set tile, reduction, quads, finish = it.tile, it.reduction, ceil(it.width, 4), caller()
#set turns = ceil(tile.rows * quads, tile.threads)
## A norm's vectors are fetched with the row, rather than waited for later, if registers allow.
#set prefetches = reduction and reduction.kind == "norm" and turns <= 4
const QUADS = {{ quads }};
#if prefetches
var gain_and_shift: array<mat2x4f, {{ turns }}>;
#endif
#call for_each_quad("QUADS")
    var v = vec4f();
    #if prefetches
    gain_and_shift[turn] = mat2x4f({{ vector(reduction.gain, "column") }}, {{ vector(reduction.shift, "column") }});
    #endif
    {{ program(it.source) }}
    {{ save(it.save) }}
    #if not reduction
    {{ finish }}
    #elif tile.is_staged
    smem[at] = v;
    #endif
#endcall

#if reduction
// A few lanes of threads sum each row and its squares.
const WIDTH = {{ it.width }};
const LANES = {{ tile.lanes }};
const LANE_SUMS = {{ "ROWS * QUADS" if tile.is_staged else 0 }};
{{ "workgroupBarrier" if tile.is_staged else "storageBarrier" }}();
if thread < ROWS * LANES {
    let line = thread / LANES;
    let pivot = {{ pivot(held(it, 0), it.width) if reduction.kind == "norm" else "0f" }};
    var total = vec4f();
    for (var turn = 0u; turn < (QUADS + LANES - 1) / LANES; turn++) {
        let column = turn * LANES + thread % LANES;
        if QUADS % LANES == 0 || column < QUADS {
            #if it.width % 4
            total += sum_and_squares(trim({{ held(it, "column") }} - pivot, column, WIDTH));
            #else
            total += sum_and_squares({{ held(it, "column") }} - pivot);
            #endif
        }
    }
    smem[LANE_SUMS + thread] = vec4f(total.xy, pivot, 0);
}
workgroupBarrier();

#call for_each_quad(1 if reduction.kind == "sum" else "QUADS")
    let lane_sums = LANE_SUMS + line * LANES;
    var total = vec4f();
    for (var i = 0u; i < LANES; i++) { total += smem[lane_sums + i]; }
    #if reduction.kind == "sum"
    var v = vec4f(total.x * {{ reduction.scale | literal }}, 0, 0, 0);
    #elif reduction.kind == "unit_length"
    var v = {{ held(it, "column") }} / max(sqrt(total.y), {{ reduction.floor | literal }});
    #elif reduction.kind == "norm"
    let moments = moments_of(total / WIDTH, smem[lane_sums].z, {{ reduction.epsilon | literal }});
    let gain = {{ "gain_and_shift[turn][0]" if prefetches else vector(reduction.gain, "column") }};
    let shift = {{ "gain_and_shift[turn][1]" if prefetches else vector(reduction.shift, "column") }};
    var v = normalised({{ held(it, "column") }}, moments, gain, shift);
    {{ save(reduction.save) }}
    #endif
    {{ finish }}
#endcall
#endif
#endmacro
