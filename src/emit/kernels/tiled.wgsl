{#- A matrix product for many rows. A workgroup stages a slab of both operands, and fetches the
    next slab into registers while it multiplies this one.
    Takes the fields of `schedule::kernel::Tiled`. -#}
{% from "basics" import count as counting, entry, quad, repeat, size, skip_unless, unroll %}
{% from "prepare" import normalise, origin %}
{% from "steps" import apply %}
{% from "weights" import decode, fetch, fetched_type, vector %}

{% set teams, lanes = tile.rows // tile.rows_each, tile.quads // tile.quads_each %}
{% set threads = teams * lanes * tile.splits %}
{# The odd pitch puts neighbouring rows in different banks. #}
{% set pitch = tile.depth + 1 %}
{% set slab = tile.rows * pitch %}
{% set x_each, w_each = tile.rows * tile.depth // threads, 4 * tile.depth * tile.quads // threads %}
{% set x_row = "min(first + n * " ~ threads // tile.depth ~ " + thread / " ~ tile.depth ~ ", end - 1)" %}
{% set w_row = "(n * " ~ threads // tile.quads ~ " + thread / " ~ tile.quads ~ ")" %}
{% set room = [slab + 4 * tile.depth * tile.quads, threads * tile.rows_each if tile.splits > 1 else 0] | max %}

{% macro within(k) %}{{ "min(" ~ k ~ ", " ~ depth ~ " - 1)" if tile.is_ragged else k }}{% endmacro %}

{% macro fetch_slab() %}
{
    let column = {{ within("top + x_lane") }};
    {% if norm %}
        gain = {{ vector(norm[0].gain, "column") }};
        shift = {{ vector(norm[0].shift, "column") }};
    {% endif %}
    {% call repeat("n", x_each) %}xs[n] = {{ quad(x, x_row, "column") }};{% endcall %}
    {% call repeat("n", w_each) %}
        let k = {{ within("top + " ~ w_row ~ " / 4") }};
        ws[n] = {{ fetch(matrix, "k", w_row ~ "%4", "w_column") }};
    {% endcall %}
}
{% endmacro %}

{% call entry(threads, room, when) %}
    let first = group.y * {{ tile.rows }};
    let end = {{ size(count) }};
    let left = group.x * {{ tile.quads }};
    if first >= end || left >= {{ quads }} { return; }
    {{ skip_unless(live, tile.rows) }}

    // Of four neighbouring threads, two share their rows and two their columns, which halves
    // the time of both their loads.
    let lane = thread / 2 % {{ lanes }};
    let team = thread / {{ 2 * lanes }} % {{ teams // 2 }} * 2 + thread % 2;
    let split = thread / {{ lanes * teams }} % {{ tile.splits }};
    let x_lane = thread % {{ tile.depth }};
    let w_column = min(left + thread % {{ tile.quads }}, {{ quads }} - 1);

    var xs: array<vec4f, {{ x_each }}>;
    var ws: array<{{ fetched_type(matrix) }}, {{ w_each }}>;
    {% if norm %}var gain: vec4f; var shift: vec4f;{% endif %}
    var top = 0u;
    {{ fetch_slab() }}

    {% if norm %}
    {% set width = norm[1] %}
    {% set batch = [ceil(16, x_each), ceil(width, 4 * tile.depth)] | min %}
    var totals: array<vec4f, {{ x_each }}>;
    {% call repeat("n", x_each) %}totals[n].z = {{ origin(quad(x, x_row, 0), width) }};{% endcall %}
    {{ counting("turn", ceil(width, 4 * tile.depth * batch)) }} {
        {% call repeat("i", batch) %}{% call repeat("n", x_each) %}
            let column = (turn * {{ batch }} + i) * {{ tile.depth }} + x_lane;
            {% if width % (4 * tile.depth * batch) %}
                totals[n] += tally(trim({{ quad(x, x_row, "min(column, " ~ depth ~ " - 1)") }} - totals[n].z, column, {{ width }}));
            {% else %}
                totals[n] += tally({{ quad(x, x_row, "column") }} - totals[n].z);
            {% endif %}
        {% endcall %}{% endcall %}
    }
    {% call repeat("n", x_each) %}pool[n * {{ threads }} + thread] = totals[n];{% endcall %}
    workgroupBarrier();
    var found: array<vec2f, {{ x_each }}>;
    {% call repeat("n", x_each) %}
        var total = vec4f();
        {{ counting("i", tile.depth) }} { total += pool[n * {{ threads }} + thread - x_lane + i]; }
        found[n] = moments(total / {{ width }}, totals[n].z, {{ norm[0].epsilon | literal }});
    {% endcall %}
    {% endif %}

    var sums: array<array<vec4f, {{ tile.rows_each }}>, {{ tile.quads_each }}>;
    while top < {{ depth }} {
        workgroupBarrier();
        {% call repeat("n", x_each) %}
            var v = xs[n];
            {% if norm %}
                let row = {{ x_row }};
                let column = {{ within("top + x_lane") }};
                {{ normalise(norm[0], "found[n]", "gain", "shift") }}
            {% endif %}
            {% if tile.is_ragged %}if top + x_lane >= {{ depth }} { v = vec4f(); }{% endif %}
            let at = n * {{ threads }} + thread;
            pool[at + at / {{ tile.depth }}] = v;
        {% endcall %}
        {% call repeat("n", w_each) %}
            pool[{{ slab }} + n * {{ threads }} + thread] = {{ decode(matrix, "ws[n]", w_row ~ "%4", "w_column") }};
        {% endcall %}
        workgroupBarrier();

        // The branch keeps a driver from moving these loads to the end of the loop.
        top += {{ tile.depth }};
        if top < {{ depth }} { {{ fetch_slab() }} }
        {% call unroll("i", tile.depth // tile.splits) %}
            let step = i * {{ tile.splits }} + split;
            {% call repeat("j", tile.quads_each) %}
                let at = {{ slab }} + step * {{ 4 * tile.quads }} + lane + j * {{ lanes }};
                let block = mat4x4f({% for n in range(4) %}pool[at + {{ n * tile.quads }}],{% endfor %});
                {% call repeat("r", tile.rows_each) %}
                    sums[j][r] = accumulate(sums[j][r], block, pool[(team + r * {{ teams }}) * {{ pitch }} + step]);
                {% endcall %}
            {% endcall %}
        {% endcall %}
    }

    {% set finished = tile.rows_each // tile.splits %}
    {% call unroll("j", tile.quads_each) %}
        {% if tile.splits > 1 %}
            workgroupBarrier();
            {% call repeat("r", tile.rows_each) %}pool[r * {{ threads }} + thread] = sums[j][r];{% endcall %}
            workgroupBarrier();
        {% endif %}
        // Every load comes before the first store, or each would wait for the one before it.
        let column = min(left + lane + j * {{ lanes }}, {{ quads }} - 1);
        {% call repeat("r", finished) %}
            let line = r * {{ tile.splits }} + split;
            let row = min(first + team + line * {{ teams }}, end - 1);
            var v = {{ vector(bias, "column") }};
            {% if tile.splits > 1 %}
                {{ counting("part", tile.splits) }} { v += pool[line * {{ threads }} + part * {{ lanes * teams }} + thread % {{ lanes * teams }}]; }
            {% else %}
                v += sums[j][r];
            {% endif %}
            {{ apply(then) }}
            sums[j][r] = v;
        {% endcall %}
        {% call repeat("r", finished) %}
            let row = first + team + (r * {{ tile.splits }} + split) * {{ teams }};
            if row < end && left + lane + j * {{ lanes }} < {{ quads }} { {{ quad(out, "row", "column") }} = sums[j][r]; }
        {% endcall %}
    {% endcall %}
{% endcall %}
