## The mean of a long run of rows, for some of its columns.
##
## @param mean   The rows, and which of them count
## @param runs   How many means there are
## @param quads  The width of a row
## @param tile   How threads share the rows and columns
## @param out    Where the means go
#from "parts/memory" import quad, size
#from "parts/program" import add_to_mean

#set threads = tile.span * tile.splits
var<workgroup> {{ name }}_smem: array<vec4f, {{ 2 * threads }}>;

@compute @workgroup_size({{ threads }})
fn {{ name }}(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    const THREADS = {{ threads }};
    const SPAN = {{ tile.span }};
    const SPLITS = {{ tile.splits }};
    const QUADS = {{ quads }};
    let smem = &{{ name }}_smem;
    {{ arguments }}
    let run = group.y;
    if run >= {{ size(runs) }} { return; }
    let column = min(group.x * SPAN + thread % SPAN, QUADS - 1);

    var total = vec4f();
    var counted = 0f;
    for (var position = thread / SPAN; position < {{ size(mean.taken) }}; position += SPLITS) {
        {{ add_to_mean(mean) }}
    }
    smem[thread] = total;
    smem[THREADS + thread] = vec4f(counted);
    workgroupBarrier();

    if thread < SPAN && group.x * SPAN + thread < QUADS {
        for (var other = thread + SPAN; other < THREADS; other += SPAN) {
            total += smem[other];
            counted += smem[THREADS + other].x;
        }
        {{ quad(out, "run", "column") }} = total / max(counted, {{ mean.floor | literal }});
    }
}
