{#- The mean of a long run of rows, for some of its columns.
    Takes `mean`, `runs`, `quads`, `tile` and `out`. -#}
{% from "basics" import entry, quad, size %}
{% from "steps" import add_member %}

{% set threads = tile.span * tile.splits %}
{% call entry(threads, 2 * threads, when) %}
    let row = group.y;
    if row >= {{ size(runs) }} { return; }
    let column = min(group.x * {{ tile.span }} + thread % {{ tile.span }}, {{ quads - 1 }});

    var total = vec4f();
    var counted = 0f;
    for (var position = thread / {{ tile.span }}; position < {{ size(mean.taken) }}; position += {{ tile.splits }}) {
        {{ add_member(mean, "row") }}
    }
    pool[thread] = total;
    pool[{{ threads }} + thread] = vec4f(counted);
    workgroupBarrier();

    if thread < {{ tile.span }} && group.x * {{ tile.span }} + thread < {{ quads }} {
        for (var other = thread + {{ tile.span }}; other < {{ threads }}; other += {{ tile.span }}) {
            total += pool[other];
            counted += pool[{{ threads }} + other].x;
        }
        {{ quad(out, "row", "column") }} = total / max(counted, {{ mean.floor | literal }});
    }
{% endcall %}
