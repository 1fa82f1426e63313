{#- Work on whole rows, with no matrix. Takes `rows`, `then` and `sink`. -#}
{% from "basics" import count, entry, quad, size %}
{% from "prepare" import prepare %}
{% from "steps" import apply %}

{% set tile = rows.tile %}
{% set staged = ceil(rows.width, 4) if tile.is_staged else 0 %}
{% call entry(tile.threads, tile.rows * (staged + tile.lanes) if rows.reduction else 0, when) %}
    let first = group.y * {{ tile.rows }};
    let end = {{ size(rows.count) }};
    if first >= end { return; }

    {% call prepare(rows) %}
        {{ apply(then) }}
        {% if sink.kind == "scratch" %}
            {{ quad(sink.tensor, "row", "column") }} = v;
        {% else %}
            {{ count("i", "min(4, " ~ sink.width ~ " - column * 4)") }} {
                results[{% for term in sink.at %}{{ size(term) }} + {% endfor %}row * {{ sink.width }} + column * 4 + i] = v[i];
            }
        {% endif %}
    {% endcall %}
{% endcall %}
