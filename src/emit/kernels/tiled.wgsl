{#- A matrix product for many rows. A workgroup stages a slab of both operands, and fetches the
    next slab into registers while it multiplies this one.
    Takes `count`, `x`, `norm`, `matrix`, `depth`, `quads`, `tile`, `then` and `out`. -#}
{% from "basics" import count as counting, entry, quad, repeat, size %}
{% from "prepare" import distance, normalise %}
{% from "steps" import apply %}
{% from "weights" import decode, fetch %}

{% set teams, lanes = tile.rows // tile.rows_each, tile.quads // tile.quads_each %}
{% set threads = teams * lanes %}
{# The odd pitch puts neighbouring rows in different banks. #}
{% set pitch = tile.depth + 1 %}
{% set slab = tile.rows * pitch %}
{% set x_each, w_each = tile.rows * tile.depth // threads, 4 * tile.depth * tile.quads // threads %}

{% macro x_place() %}
    let line = (n * {{ threads }} + thread) / {{ tile.depth }};
    let row = min(first + line, end - 1);
    let column = {% if tile.is_ragged %}min(top + x_lane, {{ depth }} - 1){% else %}top + x_lane{% endif %};
{% endmacro %}

{% macro w_place() %}
    let line = (n * {{ threads }} + thread) / {{ tile.quads }};
    let k = {% if tile.is_ragged %}min(top + line / 4, {{ depth }} - 1){% else %}top + line / 4{% endif %};
{% endmacro %}

{% call entry(threads, slab + 4 * tile.depth * tile.quads, when) %}
    let first = group.y * {{ tile.rows }};
    let end = {{ size(count) }};
    let left = group.x * {{ tile.quads }};
    if first >= end || left >= {{ quads }} { return; }

    let lane = thread % {{ lanes }};
    let team = thread / {{ lanes }};
    let x_lane = thread % {{ tile.depth }};
    let w_column = min(left + thread % {{ tile.quads }}, {{ quads }} - 1);

    {% if norm %}
    var found: array<vec2f, {{ x_each }}>;
    {% call repeat("n", x_each) %}
        let row = min(first + (n * {{ threads }} + thread) / {{ tile.depth }}, end - 1);
        let origin = dot({{ quad(x, "row", 0) }}, vec4f(.25));
        var total = vec4f();
        {{ counting("turn", ceil(norm[1], 4 * tile.depth)) }} {
            let column = turn * {{ tile.depth }} + x_lane;
            {% if tile.is_ragged %}if column < {{ depth }}{% endif %} {
                total += {{ distance(quad(x, "row", "column"), "origin", norm[1]) }};
            }
        }
        pool[n * {{ threads }} + thread] = total;
        workgroupBarrier();
        total = vec4f();
        {{ counting("i", tile.depth) }} { total += pool[n * {{ threads }} + thread - x_lane + i]; }
        found[n] = moments(total / {{ norm[1] }}, origin, {{ norm[0].epsilon | literal }});
    {% endcall %}
    {% endif %}

    var xs: array<vec4f, {{ x_each }}>;
    var ws: array<vec4u, {{ w_each }}>;
    var sums: array<vec4f, {{ tile.rows_each * tile.quads_each }}>;
    for (var top = 0u; ; top += {{ tile.depth }}) {
        if top < {{ depth }} {
            {% call repeat("n", x_each) %}{{ x_place() }} xs[n] = {{ quad(x, "row", "column") }};{% endcall %}
            {% call repeat("n", w_each) %}{{ w_place() }} ws[n] = {{ fetch(matrix, "k", "line%4", "w_column") }};{% endcall %}
        }
        if top > 0 {
            {{ counting("turn", tile.depth // tile.unroll) }} {
            {% call repeat("i", tile.unroll) %}
                let step = turn * {{ tile.unroll }} + i;
                {% call repeat("j", tile.quads_each) %}
                    let at = {{ slab }} + step * {{ 4 * tile.quads }} + lane + j * {{ lanes }};
                    let block = mat4x4f({% for j in range(4) %}pool[at + {{ j * tile.quads }}],{% endfor %});
                    {% call repeat("r", tile.rows_each) %}
                        let n = r * {{ tile.quads_each }} + j;
                        sums[n] = accumulate(sums[n], block, pool[(team + r * {{ teams }}) * {{ pitch }} + step]);
                    {% endcall %}
                {% endcall %}
            {% endcall %}
            }
        }
        if top >= {{ depth }} { break; }

        workgroupBarrier();
        {% call repeat("n", x_each) %}
            {{ x_place() }}
            var v = xs[n];
            {% if norm %}{{ normalise(norm[0], "found[n]") }}{% endif %}
            {% if tile.is_ragged %}if top + x_lane >= {{ depth }} { v = vec4f(); }{% endif %}
            pool[line * {{ pitch }} + x_lane] = v;
        {% endcall %}
        {% call repeat("n", w_each) %}
            {{ w_place() }}
            pool[{{ slab }} + n * {{ threads }} + thread] = {{ decode(matrix, "ws[n]", "k", "line%4", "w_column") }};
        {% endcall %}
        workgroupBarrier();
    }

    {% call repeat("n", tile.rows_each * tile.quads_each) %}
        let row = first + team + n / {{ tile.quads_each }} * {{ teams }};
        let column = left + lane + n % {{ tile.quads_each }} * {{ lanes }};
        if row < end && column < {{ quads }} {
            var v = sums[n];
            {{ apply(then) }}
            {{ quad(out, "row", "column") }} = v;
        }
    {% endcall %}
{% endcall %}
