{#- A few rows times a slice of one matrix, and perhaps that times a second one.
    Takes `rows`, `first`, `then`, `second` and `out`. -#}
{% from "basics" import entry, quad, size %}
{% from "prepare" import prepare %}
{% from "product" import multiply %}
{% from "steps" import apply %}

{% set tile = rows.tile %}
{% set widths = [first.tile.depth + tile.lanes, first.tile.span * first.tile.splits,
    second.tile.span * second.tile.splits if second else 0] %}
{% call entry(tile.threads, tile.rows * (widths | max), when) %}
    let first = group.y * {{ tile.rows }};
    let end = {{ size(rows.count) }};
    let left = group.x * {{ first.tile.span }};
    if first >= end || left >= {{ first.quads }} { return; }

    {% call prepare(rows) %}pool[at] = v;{% endcall %}

    {% call multiply(first, tile.threads, 0, 0, "left") %}
        {% if second and first.is_ragged %}pool[at] = vec4f();{% endif %}
        {% if first.is_ragged %}if column < {{ first.quads }}{% endif %} {
            {{ apply(then) }}
            {{ "pool[at]" if second else quad(out, "row", "column") }} = v;
        }
    {% endcall %}

    {% if second %}
    {% call multiply(second, tile.threads, 0, "left", 0) %}
        {{ quad(out, "row", "column + group.x * " ~ second.tile.span) }} = v;
    {% endcall %}
    {% endif %}
{% endcall %}
