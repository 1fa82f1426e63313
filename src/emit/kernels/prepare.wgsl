{#- Computes whole rows, from `first` up to `end`, and hands each quad `v` to the caller. -#}
{% from "basics" import count, quad, spread %}
{% from "steps" import apply %}
{% from "weights" import vector %}

{# A number among a row's own, from its first quad, to measure the others from. #}
{% macro origin(v, width) %}{% if width < 4 %}{{ v }}.x{% else %}dot({{ v }}, vec4f(.25)){% endif %}{% endmacro %}

{# What a quad adds to its row's tally. #}
{% macro distance(v, origin, width) -%}
{% if width % 4 %}tally(trim({{ v }} - {{ origin }}, column, {{ width }})){% else %}tally({{ v }} - {{ origin }}){% endif %}
{%- endmacro %}

{% macro normalise(norm, moments, gain, shift) %}
v = (v - {{ moments }}.x) * {{ moments }}.y * {{ gain }} + {{ shift }};
{% if norm.keep %}if group.x == 0 { {{ quad(norm.keep, "row", "column") }} = v; }{% endif %}
{% endmacro %}

{% macro held(rows, column) -%}
{% if rows.tile.is_staged %}pool[line * {{ ceil(rows.width, 4) }} + {{ column }}]
{% else %}{{ quad(rows.keep, "first", column) }}{% endif %}
{%- endmacro %}

{% macro prepare(rows) %}
{% set tile, reduction, quads, finish = rows.tile, rows.reduction, ceil(rows.width, 4), caller() %}
{% set tallies = tile.rows * quads if tile.is_staged else 0 %}
{# A norm's vectors are fetched with the row, rather than waited for later, if registers allow. #}
{% set turns = ceil(tile.rows * quads, tile.threads) %}
{% set is_early = reduction and reduction.kind == "norm" and turns <= 4 %}
{% if is_early %}var early: array<mat2x4f, {{ turns }}>;{% endif %}

{% call spread(tile.rows, quads, tile.threads, "end") %}
    var v = vec4f();
    {% if is_early %}early[turn] = mat2x4f({{ vector(reduction.gain, "column") }}, {{ vector(reduction.shift, "column") }});{% endif %}
    {{ apply(rows.source) }}
    {% if rows.keep %}if group.x == 0 { {{ quad(rows.keep, "row", "column") }} = v; }{% endif %}
    {% if not reduction %}{{ finish }}{% elif tile.is_staged %}pool[at] = v;{% endif %}
{% endcall %}

{% if reduction %}
{{ "workgroupBarrier" if tile.is_staged else "storageBarrier" }}();
if thread < {{ tile.rows * tile.lanes }} {
    let line = thread / {{ tile.lanes }};
    let origin = {% if reduction.kind == "norm" %}{{ origin(held(rows, 0), rows.width) }}{% else %}0f{% endif %};
    var total = vec4f();
    {{ count("turn", ceil(quads, tile.lanes)) }} {
        let column = turn * {{ tile.lanes }} + thread % {{ tile.lanes }};
        {% if quads % tile.lanes %}if column < {{ quads }}{% endif %} {
            total += {{ distance(held(rows, "column"), "origin", rows.width) }};
        }
    }
    pool[{{ tallies }} + thread] = vec4f(total.xy, origin, 0);
}
workgroupBarrier();

{% call spread(tile.rows, 1 if reduction.kind == "sum" else quads, tile.threads, "end") %}
    let tallies = {{ tallies }} + line * {{ tile.lanes }};
    var total = vec4f();
    {{ count("i", tile.lanes) }} { total += pool[tallies + i]; }
    {% if reduction.kind == "sum" %}
        var v = vec4f(total.x * {{ reduction.scale | literal }}, 0, 0, 0);
    {% elif reduction.kind == "unit_length" %}
        var v = {{ held(rows, "column") }} / max(sqrt(total.y), {{ reduction.floor | literal }});
    {% else %}
        let found = moments(total / {{ rows.width }}, pool[tallies].z, {{ reduction.epsilon | literal }});
        var v = {{ held(rows, "column") }};
        {% if is_early %}{{ normalise(reduction, "found", "early[turn][0]", "early[turn][1]") }}
        {% else %}{{ normalise(reduction, "found", vector(reduction.gain, "column"), vector(reduction.shift, "column")) }}{% endif %}
    {% endif %}
    {{ finish }}
{% endcall %}
{% endif %}
{% endmacro %}
