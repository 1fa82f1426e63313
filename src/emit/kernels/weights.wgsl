{#- Reads row `4 * k + j` of a matrix in any format. Fetching is apart from decoding, so that a
    kernel can work on while the memory answers. -#}
{% from "basics" import unit %}

{% macro vector(matrix, column) %}floats({{ unit(matrix.pages, matrix.at ~ "+" ~ column) }}){% endmacro %}

{% macro factor(source, format, k, j, column) -%}
{% if source.kind == "same" %}vec4u({{ source.bits }})
{% else %}
{% set block = format.block_rows %}
{% set line = "0" if block.kind == "all"
    else k ~ "/" ~ block.count if block.kind == "fours"
    else "(" ~ k ~ "*4+" ~ j ~ ")/" ~ block.count %}
{% set table = source.table %}
{{ unit(table.pages, table.at ~ "+" ~ line ~ "*" ~ table.pitch ~ "+" ~ column ~ "/" ~ format.block_quads) }}
{% endif %}
{%- endmacro %}

{# The type of what `fetch` gives. #}
{% macro fetched_type(matrix) %}{{ "array<vec4u, 3>" if matrix.format.kind == "codes" else "vec4u" }}{% endmacro %}

{% macro fetch(matrix, k, j, column) -%}
{% set format = matrix.format %}
{% set line = {"float": k ~ "*4+" ~ j, "half": k ~ "*2+" ~ j ~ "/2", "codes": k}[format.kind] %}
{% set index = matrix.at ~ "+(" ~ line ~ ")*" ~ matrix.pitch ~ "+" ~ column %}
{% if format.kind == "codes" %}array(
    {{ unit(matrix.pages, index ~ "/2" if format.bits == 4 else index) }},
    {{ factor(format.zero, format, k, j, column) }},
    {{ factor(format.scale, format, k, j, column) }})
{% else %}{{ unit(matrix.pages, index) }}
{% endif %}
{%- endmacro %}

{% macro decode(matrix, fetched, j, column) -%}
{% set format = matrix.format %}
{% if format.kind == "float" %}floats({{ fetched }})
{% elif format.kind == "half" %}halves({{ fetched }}, {{ j }})
{% else %}dequantize({{ fetched }}, {{ j }}, {{ column ~ "%2*4, 15" if format.bits == 4 else "0, 255" }}, {{ format.least }})
{% endif %}
{%- endmacro %}
