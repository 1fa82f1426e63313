## A few rows times a slice of one matrix, and perhaps that times a second one.
##
## @param prologue  The rows, with any norm
## @param product   The first matrix, and how threads share its slice
## @param bias      Its bias
## @param epilogue  The program that each quad of the first product goes through
## @param second    The second matrix, if any. Each slice leaves one split-K sum of it
## @param out       Where the last product goes
#from "parts/memory" import address, quad, size
#from "parts/program" import program
#from "parts/prologue" import run_prologue
#from "parts/split_k" import multiply, prefetch, reduce_splits
#from "parts/weights" import vector

#set tile, threads, span = prologue.tile, prologue.tile.threads, product.tile.span
#set smem_widths = [
    product.tile.depth + tile.lanes,
    span * product.tile.splits,
    second.tile.span * second.tile.splits if second else 0,
]
## A thread that finishes only one column can fetch its bias at the start.
#set prefetches_bias = threads % span == 0 or tile.rows * span <= threads
var<workgroup> {{ name }}_smem: array<vec4f, {{ tile.rows * (smem_widths | max) }}>;

@compute @workgroup_size({{ threads }})
fn {{ name }}(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    const THREADS = {{ threads }};
    const ROWS = {{ tile.rows }};
    let smem = &{{ name }}_smem;
    {{ arguments }}
    let first = group.y * ROWS;
    let end = {{ size(prologue.rows) }};
    let left = group.x * {{ span }};
    if first >= end || left >= {{ product.quads }} { return; }

    #if prefetches_bias
    let own_column = min(left + thread % {{ span }}, {{ product.quads }} - 1);
    let bias = {{ vector(bias, "own_column") }};
    #endif

    // The prologue leaves the rows in workgroup memory.
    #call run_prologue(prologue)
        smem[at] = v;
    #endcall

    // The product with this workgroup's slice of the matrix, and its epilogue.
    {{ prefetch("weights", product, 0, "left") }}
    {{ multiply("weights", product, 0, "left", meanwhile=prefetch("second", second, "left", 0) if second else "") }}
    #call reduce_splits(span, product.tile.splits)
        column += left;
        #if second and product.is_ragged
        smem[at] = vec4f();
        #endif
        if {% if product.is_ragged %}column < {{ product.quads }}{% else %}true{% endif %} {
            v += {{ "bias" if prefetches_bias else vector(bias, "column") }};
            {{ program(epilogue) }}
            {{ "smem[at]" if second else quad(out, "row", "column") }} = v;
        }
    #endcall

    #if second
    // That slice times its rows of the second matrix.
    {{ multiply("second", second, "left", 0) }}
    #call reduce_splits(second.tile.span, second.tile.splits)
        scratch[{{ address(out, "row", "column") }} + group.x * {{ second.tile.span }}] = v;
    #endcall
    #endif
}
