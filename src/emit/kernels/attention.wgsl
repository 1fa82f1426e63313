{#- Attention for some queries of one head, over a chunk of keys at a time, so that no memory
    grows with their product. A quad of scores belongs to the four queries of a team.
    Takes the fields of `schedule::kernel::Attention`. -#}
{% from "basics" import count, entry, holds, quad, repeat, size, spread %}
{% from "product" import multiply %}

{% set teams, chunk = tile.queries // 4, tile.lanes * tile.keys_each %}
{% set threads = teams * tile.lanes %}
{% set rooms = [teams * (chunk + 1), tile.queries * tile.span * tile.splits,
    tile.queries * projection.tile.span * projection.tile.splits if projection else 0] %}

{% call entry(threads, threads + (rooms | max), when) %}
    let queries = {{ size(queries) }};
    let keys = {{ size(keys) }};
    let tiles = (queries + {{ tile.queries - 1 }}) / {{ tile.queries }};
    let run = group.y / tiles;
    if run >= {{ size(runs) }} || group.x >= {{ across }} { return; }
    let first = run * queries + group.y % tiles * {{ tile.queries }};
    let end = run * queries + queries;
    let head = group.x / {{ tile.slices }};
    let left = group.x % {{ tile.slices }} * {{ tile.span }};

    let lane = thread % {{ tile.lanes }};
    let team = thread / {{ tile.lanes }};
    let split = lane / {{ tile.span }};
    let chances = {{ threads }} + team * {{ chunk + 1 }};
    var peak = vec4f({{ lowest }});
    var total = vec4f();
    var sums: mat4x4f;

    for (var start = 0u; start < keys; start += {{ chunk }}) {
        var scores = array<vec4f, {{ tile.keys_each }}>();
        {{ count("turn", key_quads) }} {
            let column = head * {{ key_quads }} + turn;
            let block = transpose(mat4x4f({% for r in range(4) %}
                {{ quad(query, "min(first + team * 4 + " ~ r ~ ", end - 1)", "column") }},
            {% endfor %}));
            {% call repeat("j", tile.keys_each) %}
                let row = run * keys + min(start + lane + j * {{ tile.lanes }}, keys - 1);
                scores[j] = accumulate(scores[j], block, {{ quad(key, "row", "column") }});
            {% endcall %}
        }

        var top = peak;
        var seen: array<bool, {{ tile.keys_each }}>;
        {% call repeat("j", tile.keys_each) %}
            let position = start + lane + j * {{ tile.lanes }};
            let row = run * keys + min(position, keys - 1);
            let visible = {{ holds(visible, "row") }};
            var v = scores[j] * {{ scale | literal }};
            {% if hidden.kind == "replaced" %}v = select(vec4f({{ hidden.score | literal }}), v, visible);
            {% elif hidden.kind == "shifted" %}v += select({{ hidden.score | literal }}, 0f, visible);
            {% endif %}
            seen[j] = position < keys {% if hidden.kind == "excluded" %}&& visible{% endif %};
            scores[j] = select(peak, v, seen[j]);
            top = max(top, scores[j]);
        {% endcall %}
        pool[thread] = top;
        workgroupBarrier();

        {{ count("i", tile.lanes) }} { top = max(top, pool[thread - lane + i]); }
        let fade = weigh(peak, top);
        peak = top;
        total *= fade;
        {% call repeat("r", 4) %}sums[r] *= fade[r];{% endcall %}
        {% call repeat("j", tile.keys_each) %}
            let chance = select(vec4f(), weigh(scores[j], top), seen[j]);
            total += chance;
            pool[chances + lane + j * {{ tile.lanes }}] = chance;
        {% endcall %}
        workgroupBarrier();

        {{ count("turn", chunk // tile.splits) }} {
            let position = turn * {{ tile.splits }} + split % {{ tile.splits }};
            let chance = pool[chances + position];
            let row = run * keys + min(start + position, keys - 1);
            let v = {{ quad(value, "row", "head * " ~ value_quads ~ " + min(left + lane % " ~ tile.span ~ ", " ~ (value_quads - 1) ~ ")") }};
            {% call repeat("r", 4) %}sums[r] += v * chance[r];{% endcall %}
        }
    }

    pool[thread] = total;
    workgroupBarrier();
    total = vec4f();
    {{ count("i", tile.lanes) }} { total += pool[thread - lane + i]; }
    if split < {{ tile.splits }} {
        {% call repeat("r", 4) %}
            // The peak's own weight is 1, so a smaller total means that no key was seen.
            pool[{{ threads }} + (split * {{ tile.queries }} + team * 4 + r) * {{ tile.span }} + lane % {{ tile.span }}] = sums[r] / max(total[r], .5);
        {% endcall %}
    }
    workgroupBarrier();

    {% call spread(tile.queries, tile.span, threads, "end") %}
        var v = vec4f();
        {{ count("part", tile.splits) }} { v += pool[{{ threads }} + at + part * {{ tile.queries * tile.span }}]; }
        {% if projection %}
            pool[{{ threads }} + at] = v;
        {% else %}
            {% if value_quads % tile.span %}if left + column < {{ value_quads }}{% endif %} {
                {{ quad(out, "row", "head * " ~ value_quads ~ " + left + column") }} = v;
            }
        {% endif %}
    {% endcall %}

    {% if projection %}
    {% call multiply(projection, threads, threads, "head * " ~ value_quads, 0) %}
        {{ quad(out, "row", "column + head * " ~ projection.tile.span) }} = v;
    {% endcall %}
    {% endif %}
{% endcall %}
