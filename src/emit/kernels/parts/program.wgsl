## Spells a `schedule::kernel::Program`, which changes the quad `v` at `row` and `column`.
#from "parts/memory" import address, holds, integer, quad, size
#from "parts/weights" import decode, fetch, vector

#macro register(number)
    {% if number %}x{{ number }}{% else %}v{% endif %}
#endmacro

#macro expression(term)
    #if term.kind == "register"
    {{ register(term.register) }}
    #elif term.kind == "number"
    vec4f({{ term.value | literal }})
    #elif term.function == "add"
    ({{ expression(term.of[0]) }} + {{ expression(term.of[1]) }})
    #elif term.function == "mul"
    ({{ expression(term.of[0]) }} * {{ expression(term.of[1]) }})
    #else
    {{ term.function }}_of({% for part in term.of %}{{ expression(part) }}{{ "" if loop.last else ", " }}{% endfor %})
    #endif
#endmacro

#macro find_entry(entry)
    #if entry.kind == "input"
    let entry = u32({{ integer(entry.input, "row") }});
    #elif entry.kind == "position"
    let entry = row % {{ size(entry.period) }};
    #else
    var entry = {{ entry.offset }}u;
    if {{ holds(entry.counted, "row") }} {
        for (var earlier = row - row % {{ size(entry.run) }}; earlier <= row; earlier++) {
            entry += u32({{ holds(entry.counted, "earlier") }});
        }
    }
    #endif
#endmacro

## Adds the row at `position` of the run `run` to `total` and `counted`, if it counts.
#macro add_to_mean(mean)
    let row = run * {{ size(mean.run) }} + position;
    var v = vec4f();
    {{ program(mean.of) }}
    let counts = {{ holds(mean.counted, "row") }};
    total += select(vec4f(), v, counts);
    counted += f32(counts);
#endmacro

## The float at the row-major `index` of a tensor.
#macro read_score(tensor, width)
    let line = index / {{ width }};
    let place = index % {{ width }};
    let score = vec4f({{ quad(tensor, "line", "place / 4") }}[place % 4]);
#endmacro

## Declares `x`, as the result of the instruction `it`.
#macro instruction(it, x)
    #if it.kind == "load"
    let {{ x }} = {{ quad(it.tensor, "row", "column") }};
    #elif it.kind == "split_k"
    var {{ x }} = {{ vector(it.bias, "column") }};
    for (var part = 0u; part < {{ it.parts }}; part++) {
        {{ x }} += scratch[{{ address(it.tensor, "row", "column") }} + part * {{ it.quads }}];
    }
    #elif it.kind == "vector"
    let {{ x }} = {{ vector(it.vector, "column") }};
    #elif it.kind == "look_up"
    var {{ x }}: vec4f;
    {
        {{ find_entry(it.entry) }}
        let fetched = {{ fetch(it.table, "(entry / 4)", "(entry % 4)", "column") }};
        {{ x }} = {{ decode(it.table, "fetched", "entry % 4", "column") }};
    }
    #elif it.kind == "mean"
    var {{ x }}: vec4f;
    {
        let run = row;
        var total = vec4f();
        var counted = 0f;
        for (var position = 0u; position < {{ size(it.taken) }}; position++) {
            {{ add_to_mean(it) }}
        }
        {{ x }} = total / max(counted, {{ it.floor | literal }});
    }
    #elif it.kind == "heads"
    var {{ x }} = vec4f();
    for (var i = 0u; i < 4; i++) {
        let head = (column * 4 + i) / {{ it.to }};
        let feature = (column * 4 + i) % {{ it.to }};
        if head < {{ it.heads }} && feature < {{ it.size }} {
            let place = head * {{ it.from }} + feature;
            {{ x }} += select(vec4f(), vec4f({{ quad(it.tensor, "row", "place / 4") }}[place % 4]), component(i));
        }
    }
    #elif it.kind == "softmax_statistics"
    var {{ x }}: vec4f;
    {
        var running_max = vec4f(LOWEST);
        var running_sum = vec4f();
        for (var position = 0u; position < {{ size(it.run) }}; position++) {
            let index = row * {{ size(it.run) }} + position;
            {{ read_score(it.tensor, it.width) }}
            let new_max = max(running_max, score);
            running_sum = running_sum * exp_below(running_max, new_max) + exp_below(score, new_max);
            running_max = new_max;
        }
        {{ x }} = vec4f(running_max.xy, running_sum.xy);
    }
    #elif it.kind == "softmax"
    var {{ x }} = vec4f();
    for (var i = 0u; i < min(4, {{ it.width }} - column * 4); i++) {
        let index = row * {{ it.width }} + column * 4 + i;
        let run = index / {{ size(it.run) }};
        let statistics = {{ quad(it.statistics, "run", 0) }};
        {{ read_score(it.tensor, it.width) }}
        {{ x }} += select(vec4f(), exp_below(score, statistics.xxxx) / statistics.z, component(i));
    }
    #elif it.kind == "holds"
    let {{ x }} = vec4f(f32({{ holds(it.condition, "row") }}));
    #elif it.kind == "compute"
    let {{ x }} = {{ expression(it.expression) }};
    #elif it.kind == "trim"
    let {{ x }} = trim({{ register(it.of) }}, column, {{ it.width }});
    #endif
#endmacro

#macro program(instructions)
    #if instructions
    {
        #for it in instructions
        {{ instruction(it, register(loop.index)) }}
        #endfor
        v = {{ register(instructions | length) }};
    }
    #endif
#endmacro
