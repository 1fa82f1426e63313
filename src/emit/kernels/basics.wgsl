{#- Loops, sizes and addresses. An argument that stands for a row or column is a WGSL expression. -#}

{# Opens a kernel with `pool` quads of workgroup memory. `$` marks what is filled in later. #}
{% macro entry(threads, pool, when) %}
{% if pool %}var<workgroup> $name_pool: array<vec4f, {{ pool }}>;{% endif %}
@compute @workgroup_size({{ threads }})
fn $name(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    {% if pool %}let pool = &$name_pool;{% endif %}
    $arguments
    {% if when %}if ({{ when }} > 0 && (header[3].w & {{ when }}) == 0) { return; }{% endif %}
    {{ caller() }}
}
{% endmacro %}

{# A loop of a few turns, which drivers unroll, so the arrays that it indexes stay in registers. #}
{% macro repeat(name, turns) %}
{% if turns == 1 %}{ const {{ name }} = 0u; {{ caller() }} }{% else %}{{ count(name, turns) }} { {{ caller() }} }{% endif %}
{% endmacro %}

{# A loop that is written out, since its body is too long for a driver to unroll. #}
{% macro unroll(name, turns) %}
{% set body = caller() %}
{% for turn in range(turns) %}{ const {{ name }} = {{ turn }}u; {{ body }} }{% endfor %}
{% endmacro %}

{% macro count(name, end) %}for (var {{ name }} = 0u; {{ name }} < {{ end }}; {{ name }}++){% endmacro %}

{# Shares out `height` rows of `quads` among the threads, but none from `first + line` = `end` on. #}
{% macro spread(height, quads, threads, end) %}
{{ count("turn", ceil(height * quads, threads)) }} {
    let at = turn * {{ threads }} + thread;
    let line = at / {{ quads }};
    let row = first + line;
    var column = at % {{ quads }};
    if row < {{ end }} {% if height * quads % threads %}&& line < {{ height }}{% endif %} {
        {{ caller() }}
    }
}
{% endmacro %}

{% macro size(amount) -%}
{% if amount.dims %}({% endif %}{{ amount.factor }}
{% for dim in amount.dims %} * header[{{ dim // 4 }}].{{ "xyzw"[dim % 4] }}{% endfor %}
{% if amount.dims %}){% endif %}
{%- endmacro %}

{% macro wrapped(source, row) %}{{ row }}{% if source.wrap %} % {{ size(source.wrap) }}{% endif %}{% endmacro %}

{% macro address(tensor, row, column) -%}
{{ tensor.at }} + {{ wrapped(tensor, row) }} * {{ tensor.pitch }} + {{ column }}
{%- endmacro %}

{% macro quad(tensor, row, column) %}scratch[{{ address(tensor, row, column) }}]{% endmacro %}

{# One float of a tensor, by its row-major index. #}
{% macro element(tensor, width, index) -%}
{{ quad(tensor, index ~ "/" ~ width, index ~ "%" ~ width ~ "/4") }}[{{ index }} % {{ width }} % 4]
{%- endmacro %}

{% macro integer(input, row) -%}
inputs[16 {% for term in input.at %} + {{ size(term) }}{% endfor %} + {{ wrapped(input, row) }}]
{%- endmacro %}

{% macro holds(condition, row) -%}
{% if condition.kind == "always" %}{{ "true" if condition.holds else "false" }}
{% elif condition.kind == "equals" %}({{ integer(condition.input, row) }} == {{ condition.value }})
{% elif condition.kind == "below" %}({{ integer(condition.input, row) }} < {{ condition.value }})
{% elif condition.kind == "starts" %}({{ row }} % {{ size(condition.period) }} == 0)
{% else %}select({{ holds(condition.otherwise, row) }}, {{ holds(condition.then, row) }}, {{ holds(condition.test, row) }})
{% endif %}
{%- endmacro %}

{# Ends the workgroup if none of its rows is live. What they would have held, nothing reads. #}
{% macro skip_unless(live, rows) %}
{% if live %}
for (var row = first; !{{ holds(live, "row") }}; row++) {
    if row + 1 == min(first + {{ rows }}, end) { return; }
}
{% endif %}
{% endmacro %}

{# A unit of 16 bytes, counted from the start of the first of some consecutive pages. #}
{% macro unit(pages, index) -%}
{% if pages | length == 1 %}{{ pages[0] }}[{{ index }}]
{% else %}array({% for page in pages %}
    {{ page }}[min(({{ index }}) % {{ page_units }}, arrayLength(&{{ page }}) - 1)],
{% endfor %})[({{ index }}) / {{ page_units }}]
{% endif %}
{%- endmacro %}
