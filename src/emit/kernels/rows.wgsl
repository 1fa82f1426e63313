## Work on whole rows, with no matrix.
##
## @param prologue  The rows, with any norm or other reduction
## @param epilogue  The program that each quad goes through afterwards
## @param sink      A tensor in scratch memory, or an output
#from "parts/memory" import quad, size
#from "parts/program" import program
#from "parts/prologue" import run_prologue

#set tile, threads = prologue.tile, prologue.tile.threads
#if prologue.reduction
#set staged = ceil(prologue.width, 4) if tile.is_staged else 0
var<workgroup> {{ name }}_smem: array<vec4f, {{ tile.rows * (staged + tile.lanes) }}>;
#endif

@compute @workgroup_size({{ threads }})
fn {{ name }}(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    const THREADS = {{ threads }};
    const ROWS = {{ tile.rows }};
    #if prologue.reduction
    let smem = &{{ name }}_smem;
    #endif
    {{ arguments }}
    let first = group.y * ROWS;
    let end = {{ size(prologue.rows) }};
    if first >= end { return; }

    #call run_prologue(prologue)
        {{ program(epilogue) }}
        #if sink.kind == "scratch"
        {{ quad(sink.tensor, "row", "column") }} = v;
        #else
        let start = {% for term in sink.at %}{{ size(term) }} + {% endfor %}row * {{ sink.width }} + column * 4;
        for (var i = 0u; i < min(4, {{ sink.width }} - column * 4); i++) { results[start + i] = v[i]; }
        #endif
    #endcall
}
