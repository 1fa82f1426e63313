{#- Reads row `4 * k + j` of a matrix in any format. Fetching is apart from decoding, so that a
    kernel can work on while the memory answers. -#}
{% from "basics" import unit %}

{% macro vector(matrix, column) %}floats({{ unit(matrix.pages, matrix.at ~ "+" ~ column) }}){% endmacro %}

{% macro fetch(matrix, k, j, column) -%}
{% set format = matrix.format %}
{% set line = {"float": k ~ "*4+" ~ j, "half": k ~ "*2+" ~ j ~ "/2", "codes": k}[format.kind] %}
{% set column = column ~ "/2" if format.kind == "codes" and format.bits == 4 else column %}
{{ unit(matrix.pages, matrix.at ~ "+(" ~ line ~ ")*" ~ matrix.pitch ~ "+" ~ column) }}
{%- endmacro %}

{% macro factor(source, format, k, j, column) -%}
{% if source.kind == "same" %}floats(vec4u({{ source.bits }}))
{% else %}
{% set line = "0" if not format.block_rows
    else k ~ "/" ~ format.block_rows // 4 if format.block_rows % 4 == 0
    else "(" ~ k ~ "*4+" ~ j ~ ")/" ~ format.block_rows %}
{{ vector(source.table, line ~ "*" ~ source.table.pitch ~ "+" ~ column ~ "/" ~ format.block_quads) }}
{% endif %}
{%- endmacro %}

{% macro decode(matrix, fetched, k, j, column) -%}
{% set format = matrix.format %}
{% if format.kind == "float" %}floats({{ fetched }})
{% elif format.kind == "half" %}halves({{ fetched }}, {{ j }})
{% else %}dequantize(
    {% if format.bits == 4 %}({{ fetched }}[{{ j }}] >> ({{ column }} % 2 * 4)) & 0xf0f0f0f
    {% else %}{{ fetched }}[{{ j }}]{% endif %},
    f32(bitcast<i32>({{ format.least }})) - {{ factor(format.zero, format, k, j, column) }},
    {{ factor(format.scale, format, k, j, column) }})
{% endif %}
{%- endmacro %}

{% macro weights(matrix, k, j, column) -%}
{{ decode(matrix, fetch(matrix, k, j, column), k, j, column) }}
{%- endmacro %}
