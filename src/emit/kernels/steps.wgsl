{#- Applies steps to the quad `v`, which lies at `row` and `column`. -#}
{% from "basics" import count, element, holds, integer, quad, size %}
{% from "weights" import decode, fetch, vector %}

{% macro formula(term, v) -%}
{% if term.kind == "x" %}{{ v }}
{% elif term.kind == "number" %}vec4f({{ term.value | literal }})
{% elif term.kind == "infix" %}({{ formula(term.a, v) }} {{ term.operator }} {{ formula(term.b, v) }})
{% else %}{{ term.function }}_of({{ formula(term.of, v) }})
{% endif %}
{%- endmacro %}

{% macro look_up(entry, row) %}
{% if entry.kind == "input" %}
    let entry = u32({{ integer(entry.input, row) }});
{% elif entry.kind == "position" %}
    let entry = {{ row }} % {{ size(entry.period) }};
{% else %}
    var entry = {{ entry.offset }}u;
    if {{ holds(entry.counted, row) }} {
        for (var earlier = {{ row }} - {{ row }} % {{ size(entry.run) }}; earlier <= {{ row }}; earlier++) {
            entry += u32({{ holds(entry.counted, "earlier") }});
        }
    }
{% endif %}
{% endmacro %}

{# Adds the row at `position` of a run to `total` and `counted`, if it counts. #}
{% macro add_member(mean, run) %}
let member = {{ run }} * {{ size(mean.run) }} + position;
var term = vec4f();
{{ apply(mean.of, "term", "member") }}
let counts = {{ holds(mean.counted, "member") }};
total += select(vec4f(), term, counts);
counted += f32(counts);
{% endmacro %}

{% macro apply(steps, v="v", row="row") %}
{% for step in steps %}
{% if step.kind == "add" and step.parts == 1 %}
    {{ v }} += {{ quad(step.tensor, row, "column") }};
{% elif step.kind == "add" %}
    {{ count("part", step.parts) }} {
        {{ v }} += {{ quad(step.tensor, row, "column + part * " ~ step.quads) }};
    }
{% elif step.kind == "add_entry" and step.entry.kind == "only" %}
    {{ v }} += {{ vector(step.table, "column") }};
{% elif step.kind == "add_entry" %}
    {
        {{ look_up(step.entry, row) }}
        {{ v }} += {{ decode(step.table, fetch(step.table, "entry/4", "entry%4", "column"), "entry%4", "column") }};
    }
{% elif step.kind == "add_mean" %}
    {
        var total = vec4f();
        var counted = 0f;
        {{ count("position", size(step.taken)) }} { {{ add_member(step, row) }} }
        {{ v }} += total / max(counted, {{ step.floor | literal }});
    }
{% elif step.kind == "add_heads" %}
    {{ count("i", 4) }} {
        let head = (column * 4 + i) / {{ step.to }};
        let feature = (column * 4 + i) % {{ step.to }};
        if head < {{ step.heads }} && feature < {{ step.size }} {
            let index = head * {{ step.from }} + feature;
            {{ v }} += select(vec4f(), vec4f({{ quad(step.tensor, row, "index / 4") }}[index % 4]), component(i));
        }
    }
{% elif step.kind == "add_peak" %}
    {
        var peak = vec4f({{ lowest }});
        var total = vec4f();
        {{ count("position", size(step.run)) }} {
            let index = {{ row }} * {{ size(step.run) }} + position;
            let score = vec4f({{ element(step.tensor, step.width, "index") }});
            let top = max(peak, score);
            total = total * weigh(peak, top) + weigh(score, top);
            peak = top;
        }
        {{ v }} += vec4f(peak.xy, total.xy);
    }
{% elif step.kind == "add_softmax" %}
    {{ count("i", "min(4, " ~ step.width ~ " - column * 4)") }} {
        let index = {{ row }} * {{ step.width }} + column * 4 + i;
        let peak = {{ quad(step.peaks, "index / " ~ size(step.run), 0) }};
        let share = weigh(vec4f({{ element(step.tensor, step.width, "index") }}), peak.xxxx) / peak.z;
        {{ v }} += select(vec4f(), share, component(i));
    }
{% elif step.kind == "multiply" %}
    {{ v }} *= {{ quad(step.tensor, row, "column") }};
{% elif step.kind == "apply" %}
    {{ v }} = {{ formula(step.formula, v) }};
{% elif step.kind == "fill" %}
    {{ v }} = select(vec4f({{ step.value | literal }}), {{ v }}, {{ holds(step.kept, row) }});
{% else %}
    {{ v }} = trim({{ v }}, column, {{ step.width }});
{% endif %}
{% endfor %}
{% endmacro %}
