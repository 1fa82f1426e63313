{#- Multiplies the rows at `pool[base]` by the block of a matrix that starts at quad `top` of its
    depth and quad `left` of its columns. Each weight goes from memory straight into the registers
    of the thread that needs it. `name` tells the products of one kernel apart. -#}
{% from "basics" import count, repeat, spread %}
{% from "weights" import decode, fetch, fetched_type %}

{# Runs the caller for each block of four by four weights that this thread takes in one turn. #}
{% macro blocks(product, turn, top, left) %}
{% set tile, body = product.tile, caller() %}
{% call repeat("i", tile.blocks_each) %}
    let step = ({{ turn }} * {{ tile.blocks_each }} + i) * {{ tile.splits }} + thread / {{ tile.lanes }};
    {% call repeat("j", ceil(tile.span, tile.lanes)) %}
        var k = {{ top }} + step;
        var column = {{ left }} + thread % {{ tile.lanes }} + j * {{ tile.lanes }};
        {% if product.is_ragged %}
            k = min(k, {{ product.depth }} - 1);
            column = min(column, {{ product.quads }} - 1);
        {% endif %}
        {{ body }}
    {% endcall %}
{% endcall %}
{% endmacro %}

{% macro fetch_turn(name, product, turn, top, left) %}
{% call blocks(product, turn, top, left) %}
    {{ name }}[i][j] = array({% for n in range(4) %}{{ fetch(product.matrix, "k", n, "column") }},{% endfor %});
{% endcall %}
{% endmacro %}

{# Asks for the first weights. The sooner this comes, the more of the wait is hidden. #}
{% macro prefetch(name, product, top, left) %}
{% set tile = product.tile %}
var {{ name }}: array<array<array<{{ fetched_type(product.matrix) }}, 4>, {{ ceil(tile.span, tile.lanes) }}>, {{ tile.blocks_each }}>;
{{ fetch_turn(name, product, 0, top, left) }}
{% endmacro %}

{# Leaves the sums of each split of the depth in the pool. The caller runs as soon as it can. #}
{% macro multiply(name, product, threads, base, top, left) %}
{% set tile = product.tile %}
{% set turns = ceil(tile.depth, tile.splits * tile.blocks_each) %}
{% set is_busy = "thread < " ~ tile.splits * tile.lanes if tile.splits * tile.lanes < threads else "true" %}
var {{ name }}_sums: array<array<vec4f, {{ tile.rows }}>, {{ ceil(tile.span, tile.lanes) }}>;
workgroupBarrier();
{{ count("turn", turns) }} {
    {% if turns > 1 %}if turn > 0 { {{ fetch_turn(name, product, "turn", top, left) }} }{% endif %}
    {% call blocks(product, "turn", top, left) %}
        let block = mat4x4f({% for n in range(4) %}{{ decode(product.matrix, name ~ "[i][j][" ~ n ~ "]", n, "column") }},{% endfor %});
        {% if tile.depth % (tile.splits * tile.blocks_each) %}if step < {{ tile.depth }}{% endif %} {
            {% call repeat("r", tile.rows) %}
                {{ name }}_sums[j][r] = accumulate({{ name }}_sums[j][r], block, pool[{{ base }} + r * {{ tile.depth }} + step]);
            {% endcall %}
        }
    {% endcall %}
}
{{ caller() }}
workgroupBarrier();
{% call repeat("j", ceil(tile.span, tile.lanes)) %}
    let column = thread % {{ tile.lanes }} + j * {{ tile.lanes }};
    {% if tile.span % tile.lanes or is_busy != "true" %}if {{ is_busy }} && column < {{ tile.span }}{% endif %} {
        {% call repeat("r", tile.rows) %}
            pool[{{ base }} + (thread / {{ tile.lanes }} * {{ tile.rows }} + r) * {{ tile.span }} + column] = {{ name }}_sums[j][r];
        {% endcall %}
    }
{% endcall %}
workgroupBarrier();
{% endmacro %}

{# Adds up the splits, and hands each quad `v` to the caller, who may write it to `pool[base + at]`. #}
{% macro gather(height, span, splits, threads, base) %}
{% set finish = caller() %}
{% call spread(height, span, threads, "end") %}
    var v = vec4f();
    {{ count("part", splits) }} { v += pool[{{ base }} + at + part * {{ height * span }}]; }
    {{ finish }}
{% endcall %}
{% endmacro %}
