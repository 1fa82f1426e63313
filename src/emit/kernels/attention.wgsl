## Attention for a tile of queries of one head. A thread keeps its part of a query and of that
## query's result in registers. It meets its split of the keys four at a time, with an online
## softmax, so no memory grows with queries times keys.
##
## @param query        The queries, with each head starting on a quad
## @param key          The keys, likewise
## @param value        The values, likewise
## @param heads        How many heads a row has
## @param runs         How many runs of queries there are, each with its own keys
## @param queries      The queries in a run
## @param live         A tile is skipped unless this holds for one of its queries
## @param keys         The keys in a run
## @param key_quads    The size of one head of the key
## @param value_quads  The size of one head of the value
## @param scale        The factor of every score
## @param visible      Which keys the mask leaves alone
## @param is_causal    Whether it also hides the keys after a query
## @param hidden       What it does to the score of a key that it hides
## @param tile         How threads share the queries, the keys and a head
## @param projection   A matrix, if any, of which each head leaves one split-K sum
## @param out          Where the result goes
#from "parts/memory" import address, holds, quad, return_unless_live, size
#from "parts/split_k" import multiply, prefetch, reduce_splits

#set threads, chunk = tile.queries * tile.splits * tile.parts, 4 * tile.splits * tile.rounds
#set merges = tile.splits > 1 or projection
#set smem_sizes = [
    threads,
    chunk * (key_quads + value_quads + 1) + chunk // 4 if tile.is_staged else 0,
    tile.queries * tile.splits * value_quads if merges else 0,
    tile.queries * projection.tile.span * projection.tile.splits if projection else 0,
]

## The quad at `column` of this workgroup's head.
#macro of_head(tensor, row, quads)
    scratch[{{ address(tensor, row, "group.x") }} * {{ quads }} + min(column, {{ quads }} - 1)]
#endmacro

## Of the four keys from `position` on: 1 if it is visible, 0 if it is hidden, -1 past the end.
#macro read_mask(position)
var flags: array<f32, 4>;
for (var j = 0u; j < 4; j++) {
    let row = run * keys + min({{ position }} + j, keys - 1);
    flags[j] = select(-1, f32({{ holds(visible, "row") }}), {{ position }} + j < keys);
}
var mask = vec4f(flags[0], flags[1], flags[2], flags[3]);
#endmacro

## Runs the caller for each of the four keys, and each of this thread's `each` columns.
#macro for_each_feature(each)
for (var j = 0u; j < 4; j++) {
    #if not tile.is_staged
    let row = run * keys + min(start + line + j, keys - 1);
    #endif
    for (var i = 0u; i < {{ each }}; i++) {
        let column = i * PARTS + part;
        {{ caller() }}
    }
}
#endmacro

var<workgroup> {{ name }}_smem: array<vec4f, {{ smem_sizes | max }}>;

@compute @workgroup_size({{ threads }})
fn {{ name }}(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    const THREADS = {{ threads }};
    const ROWS = {{ tile.queries }};
    const SPLITS = {{ tile.splits }};
    const PARTS = {{ tile.parts }};
    const ROUNDS = {{ tile.rounds }};
    const CHUNK = {{ chunk }};
    const KEY_QUADS = {{ key_quads }};
    const VALUE_QUADS = {{ value_quads }};
    const KEY_EACH = (KEY_QUADS + PARTS - 1) / PARTS;
    const VALUE_EACH = (VALUE_QUADS + PARTS - 1) / PARTS;
    let smem = &{{ name }}_smem;
    {{ arguments }}
    let queries = {{ size(queries) }};
    let keys = {{ size(keys) }};
    let tiles = (queries + ROWS - 1) / ROWS;
    let run = group.y / tiles;
    if run >= {{ size(runs) }} || group.x >= {{ heads }} { return; }
    let first = run * queries + group.y % tiles * ROWS;
    let end = run * queries + queries;
    {{ return_unless_live(live) }}

    let part = thread % PARTS;
    let own_row = first + thread / PARTS % ROWS;
    let split = thread / (PARTS * ROWS);
    var query: array<vec4f, KEY_EACH>;
    for (var i = 0u; i < KEY_EACH; i++) {
        let column = i * PARTS + part;
        query[i] = {{ of_head(query, "min(own_row, end - 1)", "KEY_QUADS") }};
        if KEY_QUADS % PARTS > 0 && column >= KEY_QUADS { query[i] = vec4f(); }
    }
    #if projection
    {{ prefetch("weights", projection, "group.x * VALUE_QUADS", 0) }}
    #endif

    var running_max = vec4f(LOWEST);
    var running_sum = vec4f();
    var sums: array<vec4f, VALUE_EACH>;
    for (var start = 0u; start < keys; start += CHUNK) {
        #if tile.is_staged
        // A staged key is followed by its value. The odd pitch puts the splits in different banks.
        const PAIR = KEY_QUADS + VALUE_QUADS;
        const PITCH = PAIR + 1;
        const FETCHES = (CHUNK * PAIR + THREADS - 1) / THREADS;
        var fetched: array<vec4f, FETCHES>;
        for (var i = 0u; i < FETCHES; i++) {
            let at = i * THREADS + thread;
            let row = run * keys + min(start + at / PAIR, keys - 1);
            let column = at % PAIR;
            let in_key = {{ address(key, "row", "group.x * KEY_QUADS + column") }};
            let in_value = {{ address(value, "row", "group.x * VALUE_QUADS + column") }} - KEY_QUADS;
            fetched[i] = scratch[select(in_value, in_key, column < KEY_QUADS)];
        }
        {{ read_mask("start + thread * 4") }}
        workgroupBarrier();
        for (var i = 0u; i < FETCHES; i++) {
            let at = i * THREADS + thread;
            if at < CHUNK * PAIR { smem[at + at / PAIR] = fetched[i]; }
        }
        if thread < CHUNK / 4 { smem[CHUNK * PITCH + thread] = mask; }
        workgroupBarrier();
        #endif

        for (var turn = 0u; turn < ROUNDS; turn++) {
            let line = (turn * SPLITS + split) * 4;
            #if tile.is_staged
            var mask = smem[CHUNK * PITCH + line / 4];
            #else
            var values: array<array<vec4f, VALUE_EACH>, 4>;
            #call for_each_feature("VALUE_EACH")
                values[j][i] = {{ of_head(value, "row", "VALUE_QUADS") }};
            #endcall
            {{ read_mask("start + line") }}
            #endif
            #if is_causal
            let is_later = start + line + vec4u(0, 1, 2, 3) > vec4u(own_row - run * queries);
            mask = select(mask, min(mask, vec4f()), is_later);
            #endif
            let counts = mask > vec4f({{ 0 if hidden.kind == "excluded" else -1 }});
            #if tile.is_staged
            if !any(counts) { continue; }
            #endif

            var products = array(vec4f(), vec4f(), vec4f(), vec4f());
            #call for_each_feature("KEY_EACH")
                let key = {{ "smem[(line + j) * PITCH + column]" if tile.is_staged else of_head(key, "row", "KEY_QUADS") }};
                products[j] = fma(query[i], key, products[j]);
            #endcall
            var scores = vec4f(1) * mat4x4f(products[0], products[1], products[2], products[3]);
            #if tile.parts > 1
            if start > 0 { workgroupBarrier(); }
            smem[thread] = scores;
            workgroupBarrier();
            scores = vec4f();
            for (var i = 0u; i < PARTS; i++) { scores += smem[thread - part + i]; }
            #endif
            scores *= {{ scale | literal }};
            #if hidden.kind == "replaced"
            scores = select(vec4f({{ hidden.score | literal }}), scores, mask > vec4f());
            #elif hidden.kind == "shifted"
            scores += select(vec4f({{ hidden.score | literal }}), vec4f(), mask > vec4f());
            #endif

            // The online softmax: what has been summed so far is rescaled to the new maximum.
            scores = select(running_max, scores, counts);
            let new_max = max(running_max, vec4f(max(max(scores.x, scores.y), max(scores.z, scores.w))));
            let rescale = exp_below(running_max, new_max).x;
            let shares = select(vec4f(), exp_below(scores, new_max), counts);
            running_max = new_max;
            running_sum = running_sum * rescale + shares;
            for (var i = 0u; i < VALUE_EACH; i++) { sums[i] *= rescale; }
            #call for_each_feature("VALUE_EACH")
                let value = {{ "smem[(line + j) * PITCH + KEY_QUADS + column]" if tile.is_staged else "values[j][i]" }};
                sums[i] = fma(value, vec4f(shares[j]), sums[i]);
            #endcall
        }
    }

    var whole_sum = dot(running_sum, vec4f(1));
    var whole_max = running_max;
    #if tile.splits > 1
    // Each split learns the maximum and the sum over all splits.
    workgroupBarrier();
    smem[thread] = vec4f(running_max.xyz, whole_sum);
    workgroupBarrier();
    let peers = thread % (PARTS * ROWS);
    for (var i = 0u; i < SPLITS; i++) { whole_max = max(whole_max, smem[peers + i * (PARTS * ROWS)].xxxx); }
    whole_sum = 0;
    for (var i = 0u; i < SPLITS; i++) {
        let peer = smem[peers + i * (PARTS * ROWS)];
        whole_sum += exp_below(peer, whole_max).x * peer.w;
    }
    #endif
    // The maximum's own share is 1, so a smaller sum means that no key counted.
    let factor = exp_below(running_max, whole_max).x / max(whole_sum, .5);
    #if merges
    workgroupBarrier();
    #endif
    for (var i = 0u; i < VALUE_EACH; i++) {
        let column = i * PARTS + part;
        if column < VALUE_QUADS && own_row < end {
            {{ "smem[thread / PARTS * VALUE_QUADS + column]" if merges else of_head(out, "own_row", "VALUE_QUADS") }} = sums[i] * factor;
        }
    }

    #if merges
    workgroupBarrier();
    #call reduce_splits("VALUE_QUADS", "SPLITS")
        {{ "smem[at]" if projection else of_head(out, "row", "VALUE_QUADS") }} = v;
    #endcall
    #endif

    #if projection
    // This head times its rows of the next matrix.
    {{ multiply("weights", projection, "group.x * VALUE_QUADS", 0) }}
    #call reduce_splits(projection.tile.span, projection.tile.splits)
        scratch[{{ address(out, "row", "column") }} + group.x * {{ projection.tile.span }}] = v;
    #endcall
    #endif
}
