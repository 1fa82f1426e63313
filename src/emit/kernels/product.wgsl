{#- Multiplies the rows at `pool[base]` by the block of a matrix that starts at quad `top` of its
    depth and quad `left` of its columns. Each weight goes from memory straight into the registers
    of the thread that needs it. The caller gets each quad `v` of the result, and may write it
    to `pool[base + at]`. -#}
{% from "basics" import count, repeat, spread %}
{% from "weights" import weights %}

{% macro multiply(product, threads, base, top, left) %}
{% set tile, finish = product.tile, caller() %}
{% set height, quads_each = tile.teams * tile.rows_each, ceil(tile.span, tile.lanes) %}
{% set guard = "if thread < " ~ tile.teams * tile.splits * tile.lanes if tile.teams * tile.splits * tile.lanes < threads else "" %}
{
    let lane = thread % {{ tile.lanes }};
    let team = thread / {{ tile.lanes }} % {{ tile.teams }} * {{ tile.rows_each }};
    let split = thread / {{ tile.lanes * tile.teams }};
    var sums: array<vec4f, {{ tile.rows_each * quads_each }}>;
    workgroupBarrier();
    {{ guard }} {
        {{ count("turn", ceil(tile.depth, tile.splits) // tile.unroll) }} {
            {% call repeat("i", tile.unroll) %}
                let step = (turn * {{ tile.unroll }} + i) * {{ tile.splits }} + split;
                {% if tile.depth % tile.splits %}if step < {{ tile.depth }}{% endif %} {
                    {% call repeat("j", quads_each) %}
                        var k = {{ top }} + step;
                        var column = {{ left }} + lane + j * {{ tile.lanes }};
                        {% if product.is_ragged %}
                            k = min(k, {{ product.depth }} - 1);
                            column = min(column, {{ product.quads }} - 1);
                        {% endif %}
                        let block = mat4x4f({% for j in range(4) %}{{ weights(product.matrix, "k", j, "column") }},{% endfor %});
                        {% call repeat("r", tile.rows_each) %}
                            let n = r * {{ quads_each }} + j;
                            sums[n] = accumulate(sums[n], block, pool[{{ base }} + (team + r) * {{ tile.depth }} + step]);
                        {% endcall %}
                    {% endcall %}
                }
            {% endcall %}
        }
    }
    workgroupBarrier();
    {{ guard }} {
        {% call repeat("j", quads_each) %}
            let column = lane + j * {{ tile.lanes }};
            {% if tile.span % tile.lanes %}if column < {{ tile.span }}{% endif %} {
                {% call repeat("r", tile.rows_each) %}
                    pool[{{ base }} + (split * {{ height }} + team + r) * {{ tile.span }} + column] = sums[r * {{ quads_each }} + j];
                {% endcall %}
            }
        {% endcall %}
    }
    workgroupBarrier();
    {% call spread(height, tile.span, threads, "end") %}
        column += {{ left }};
        var v = vec4f();
        {{ count("part", tile.splits) }} { v += pool[{{ base }} + at + part * {{ height * tile.span }}]; }
        {{ finish }}
    {% endcall %}
}
{% endmacro %}
