{#- A few rows times a slice of one matrix, and perhaps that times a second one.
    Takes `rows`, `first`, `bias`, `then`, `second` and `out`. -#}
{% from "basics" import entry, quad, size %}
{% from "prepare" import prepare %}
{% from "product" import gather, multiply, prefetch %}
{% from "steps" import apply %}
{% from "weights" import vector %}

{% set tile, span = rows.tile, first.tile.span %}
{% set widths = [first.tile.depth + tile.lanes, span * first.tile.splits,
    second.tile.span * second.tile.splits if second else 0] %}
{# Whether a thread finishes only one column, and so can fetch its bias at the start. #}
{% set has_one_column = tile.threads % span == 0 or tile.rows * span <= tile.threads %}
{% call entry(tile.threads, tile.rows * (widths | max), when) %}
    let first = group.y * {{ tile.rows }};
    let end = {{ size(rows.count) }};
    let left = group.x * {{ span }};
    if first >= end || left >= {{ first.quads }} { return; }

    {% if has_one_column %}let bias = {{ vector(bias, "min(left + thread % " ~ span ~ ", " ~ first.quads ~ " - 1)") }};{% endif %}
    {% call prepare(rows) %}pool[at] = v;{% endcall %}
    {{ prefetch("ws", first, 0, "left") }}

    {% call multiply("ws", first, tile.threads, 0, 0, "left") %}
        {% if second %}{{ prefetch("later", second, "left", 0) }}{% endif %}
    {% endcall %}
    {% call gather(tile.rows, span, first.tile.splits, tile.threads, 0) %}
        column += left;
        {% if second and first.is_ragged %}pool[at] = vec4f();{% endif %}
        {% if first.is_ragged %}if column < {{ first.quads }}{% endif %} {
            v += {{ "bias" if has_one_column else vector(bias, "column") }};
            {{ apply(then) }}
            {{ "pool[at]" if second else quad(out, "row", "column") }} = v;
        }
    {% endcall %}

    {% if second %}
    {% call multiply("later", second, tile.threads, 0, "left", 0) %}{% endcall %}
    {% call gather(tile.rows, second.tile.span, second.tile.splits, tile.threads, 0) %}
        {{ quad(out, "row", "column + group.x * " ~ second.tile.span) }} = v;
    {% endcall %}
    {% endif %}
{% endcall %}
