{#- Attention for some queries of one head. A thread keeps its part of a query and of that query's
    result in registers, and meets its split of the keys four at a time with a running softmax, so
    no memory grows with queries times keys. Takes the fields of `schedule::kernel::Attention`. -#}
{% from "basics" import address, count, entry, holds, quad, repeat, size, skip_unless %}
{% from "product" import gather, multiply, prefetch %}

{% set threads, chunk = tile.queries * tile.splits * tile.parts, 4 * tile.splits * tile.rounds %}
{% set key_each, value_each = ceil(key_quads, tile.parts), ceil(value_quads, tile.parts) %}
{# A staged key is followed by its value. The odd pitch puts the splits in different banks. #}
{% set pitch = key_quads + value_quads + 1 %}
{% set is_merged = tile.splits > 1 or projection %}
{% set rooms = [threads, chunk * pitch + chunk // 4 if tile.is_staged else 0,
    tile.queries * tile.splits * value_quads if is_merged else 0,
    tile.queries * projection.tile.span * projection.tile.splits if projection else 0] %}

{% macro feature(tensor, row, quads) -%}
{{ quad(tensor, row, "group.x * " ~ quads ~ " + " ~ ("min(column, " ~ (quads - 1) ~ ")" if quads % tile.parts else "column")) }}
{%- endmacro %}

{# Of the four keys from `position` on: 1 if it is visible, 0 if it is hidden, -1 past the end. #}
{% macro judge(position) %}
var flags: array<f32, 4>;
{% call repeat("j", 4) %}
    let row = run * keys + min({{ position }} + j, keys - 1);
    flags[j] = select(-1, f32({{ holds(visible, "row") }}), {{ position }} + j < keys);
{% endcall %}
var states = vec4f(flags[0], flags[1], flags[2], flags[3]);
{% endmacro %}

{# Runs the caller for each of the four keys and each of this thread's `each` columns. #}
{% macro features(each) %}
{% set body = caller() %}
{% call repeat("j", 4) %}{% call repeat("i", each) %}
    let column = i * {{ tile.parts }} + part;
    {{ body }}
{% endcall %}{% endcall %}
{% endmacro %}

{% call entry(threads, rooms | max, when) %}
    let queries = {{ size(queries) }};
    let keys = {{ size(keys) }};
    let tiles = (queries + {{ tile.queries - 1 }}) / {{ tile.queries }};
    let run = group.y / tiles;
    if run >= {{ size(runs) }} || group.x >= {{ heads }} { return; }
    let first = run * queries + group.y % tiles * {{ tile.queries }};
    let end = run * queries + queries;
    {{ skip_unless(live, tile.queries) }}

    let part = thread % {{ tile.parts }};
    let team = thread / {{ tile.parts }} % {{ tile.queries }};
    let split = thread / {{ tile.parts * tile.queries }};
    var xs: array<vec4f, {{ key_each }}>;
    {% call repeat("i", key_each) %}
        let column = i * {{ tile.parts }} + part;
        xs[i] = {{ feature(query, "min(first + team, end - 1)", key_quads) }};
        {% if key_quads % tile.parts %}if column >= {{ key_quads }} { xs[i] = vec4f(); }{% endif %}
    {% endcall %}
    {% if projection %}{{ prefetch("ws", projection, "group.x * " ~ value_quads, 0) }}{% endif %}

    var peak = vec4f({{ lowest }});
    var total = vec4f();
    var sums: array<vec4f, {{ value_each }}>;
    for (var start = 0u; start < keys; start += {{ chunk }}) {
        {% if tile.is_staged %}
            {% set each = ceil(chunk * (pitch - 1), threads) %}
            var fetched: array<vec4f, {{ each }}>;
            {% call repeat("i", each) %}
                let at = i * {{ threads }} + thread;
                let row = run * keys + min(start + at / {{ pitch - 1 }}, keys - 1);
                let column = at % {{ pitch - 1 }};
                fetched[i] = scratch[select(
                    {{ address(value, "row", "group.x * " ~ value_quads ~ " + column") }} - {{ key_quads }},
                    {{ address(key, "row", "group.x * " ~ key_quads ~ " + column") }}, column < {{ key_quads }})];
            {% endcall %}
            {{ judge("start + thread * 4") }}
            workgroupBarrier();
            {% call repeat("i", each) %}
                let at = i * {{ threads }} + thread;
                if at < {{ chunk * (pitch - 1) }} { pool[at + at / {{ pitch - 1 }}] = fetched[i]; }
            {% endcall %}
            if thread < {{ chunk // 4 }} { pool[{{ chunk * pitch }} + thread] = states; }
            workgroupBarrier();
        {% endif %}

        {{ count("turn", tile.rounds) }} {
            let line = (turn * {{ tile.splits }} + split) * 4;
            {% if tile.is_staged %}
                var states = pool[{{ chunk * pitch }} + line / 4];
                {% set a_key = "pool[(line + j) * " ~ pitch ~ " + column]" %}
                {% set a_value = "pool[(line + j) * " ~ pitch ~ " + " ~ key_quads ~ " + column]" %}
            {% else %}
                {% set row = "(run * keys + min(start + line + j, keys - 1))" %}
                {% set a_key, a_value = feature(key, row, key_quads), "fetched[j][i]" %}
                var fetched: array<array<vec4f, {{ value_each }}>, 4>;
                {% call features(value_each) %}fetched[j][i] = {{ feature(value, row, value_quads) }};{% endcall %}
                {{ judge("start + line") }}
            {% endif %}
            {% if is_causal %}
                let is_later = start + line + vec4u(0, 1, 2, 3) > vec4u(first + team - run * queries);
                states = select(states, min(states, vec4f()), is_later);
            {% endif %}
            let seen = states > vec4f({{ 0 if hidden.kind == "excluded" else -1 }});
            {% if tile.is_staged %}if !any(seen) { continue; }{% endif %}

            var products = array(vec4f(), vec4f(), vec4f(), vec4f());
            {% call features(key_each) %}products[j] = fma(xs[i], {{ a_key }}, products[j]);{% endcall %}
            var v = vec4f(1) * mat4x4f(products[0], products[1], products[2], products[3]);
            {% if tile.parts > 1 %}
                if start > 0 { workgroupBarrier(); }
                pool[thread] = v;
                workgroupBarrier();
                v = vec4f();
                {{ count("i", tile.parts) }} { v += pool[thread - part + i]; }
            {% endif %}
            v *= {{ scale | literal }};
            {% if hidden.kind == "replaced" %}v = select(vec4f({{ hidden.score | literal }}), v, states > vec4f());
            {% elif hidden.kind == "shifted" %}v += select(vec4f({{ hidden.score | literal }}), vec4f(), states > vec4f());
            {% endif %}

            v = select(peak, v, seen);
            let top = max(peak, vec4f(max(max(v.x, v.y), max(v.z, v.w))));
            let fade = weigh(peak, top).x;
            let chances = select(vec4f(), weigh(v, top), seen);
            peak = top;
            total = total * fade + chances;
            {% call repeat("i", value_each) %}sums[i] *= fade;{% endcall %}
            {% call features(value_each) %}sums[i] = fma({{ a_value }}, vec4f(chances[j]), sums[i]);{% endcall %}
        }
    }

    var whole = dot(total, vec4f(1));
    var top = peak;
    {% if tile.splits > 1 %}
        workgroupBarrier();
        pool[thread] = vec4f(peak.xyz, whole);
        workgroupBarrier();
        {% set other = "pool[thread % " ~ tile.parts * tile.queries ~ " + i * " ~ tile.parts * tile.queries ~ "]" %}
        {{ count("i", tile.splits) }} { top = max(top, {{ other }}.xxxx); }
        whole = 0;
        {{ count("i", tile.splits) }} { whole += weigh({{ other }}, top).x * {{ other }}.w; }
    {% endif %}
    // The peak's own weight is 1, so a smaller total means that no key was seen.
    let share = weigh(peak, top).x / max(whole, .5);
    {% if is_merged %}workgroupBarrier();{% endif %}
    {% call repeat("i", value_each) %}
        let column = i * {{ tile.parts }} + part;
        if column < {{ value_quads }} && first + team < end {
            {% if is_merged %}pool[thread / {{ tile.parts }} * {{ value_quads }} + column]
            {% else %}{{ feature(out, "(first + team)", value_quads) }}{% endif %} = sums[i] * share;
        }
    {% endcall %}

    {% if is_merged %}
    workgroupBarrier();
    {% call gather(tile.queries, value_quads, tile.splits, threads, 0) %}
        {{ "pool[at]" if projection else feature(out, "row", value_quads) }} = v;
    {% endcall %}
    {% endif %}

    {% if projection %}
    {% call multiply("ws", projection, threads, 0, "group.x * " ~ value_quads, 0) %}{% endcall %}
    {% call gather(tile.queries, projection.tile.span, projection.tile.splits, threads, 0) %}
        {{ quad(out, "row", "column + group.x * " ~ projection.tile.span) }} = v;
    {% endcall %}
    {% endif %}
{% endcall %}
