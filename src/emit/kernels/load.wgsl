{#- Follows a weight's recipe for each element, and packs the elements into units of 16 bytes.
    Takes the fields of `schedule::pack::Load`. Register `x0` is the element's index. -#}
{% from "basics" import count, entry, unit as staged %}

{% set operators = {
    "Abs": "abs(a)", "Neg": "-a", "Not": "a == 0", "Relu": "max(a, 0)", "Where": "select(c, b, a != 0)",
    "Add": "a + b", "Sub": "a - b", "Mul": "a * b", "Min": "min(a, b)", "Max": "max(a, b)",
    "Equal": "a == b", "Less": "a < b", "LessOrEqual": "a <= b", "Greater": "a > b", "GreaterOrEqual": "a >= b",
    "And": "a != 0 && b != 0", "Or": "a != 0 || b != 0", "Xor": "(a != 0) != (b != 0)",
    "BitwiseAnd": "i32(a) & i32(b)", "BitwiseOr": "i32(a) | i32(b)", "BitwiseXor": "i32(a) ^ i32(b)",
    "ShiftLeft": "select(0, i32(a) << u32(b), u32(b) < 32)",
    "ShiftRight": "select(0, i32(u32(a) >> u32(b)), u32(b) < 32)",
} %}
{% set on_floats = {
    "Ceil": "ceil(a)", "Floor": "floor(a)", "Round": "round(a)", "Div": "divide(a, b)",
    "Mod": "a - b * floor(divide(a, b))", "Remainder": "a - b * trunc(divide(a, b))",
} %}
{# Drivers differ on `%` of negative integers. #}
{% set on_integers = {
    "Ceil": "a", "Floor": "a", "Round": "a", "Div": "select(a / b, 0, b == 0)",
    "Mod": "select(a - a / b * b + select(0, b, a / b * b != a && (a ^ b) < 0), 0, b == 0)",
    "Remainder": "select(a - a / b * b, 0, b == 0)",
} %}

{% macro narrowed(value, type) -%}
{% if type.bits >= 32 %}i32({{ value }})
{% elif type.is_signed %}extractBits(i32({{ value }}), 0, {{ type.bits }})
{% else %}i32({{ value }}) & {{ 2 ** type.bits - 1 }}
{% endif %}
{%- endmacro %}

{% macro word(pages, byte) %}{{ staged(pages, byte ~ "/16") }}[{{ byte }} / 4 % 4]{% endmacro %}

{% macro follow(step, x) %}
{% if step.kind == "locate" %}
    var {{ x }} = {{ step.offset }};
    {
        var rest = u32(x{{ step.index }});
        {% for size, stride in step.digits[1:] | reverse %}
            {{ x }} += rest % {{ size }} * {{ stride }};
            rest /= {{ size }};
        {% endfor %}
        {% if step.digits %}{{ x }} += rest * {{ step.digits[0][1] }};{% endif %}
    }
{% elif step.kind == "read" %}
    {% set type = step.stored %}
    var {{ x }}_bits = 0u;
    {# A file aligns nothing, so an element is put together from its bytes. #}
    {{ count("i", ceil([type.bits, 32] | min, 8)) }} {
        let byte = {{ step.byte }} + u32(x{{ step.index }}) {{ "* " ~ type.bits // 8 if type.bits >= 8 else "/ " ~ 8 // type.bits }} + i;
        {{ x }}_bits |= (({{ word(step.pages, "byte") }} >> (byte % 4 * 8)) & 255) << (i * 8);
    }
    {% if type.bits < 8 %}{{ x }}_bits >>= u32(x{{ step.index }}) % {{ 8 // type.bits }} * {{ type.bits }};{% endif %}
    let {{ x }} = {% if type.name == "F32" %}bitcast<f32>({{ x }}_bits)
        {% elif type.name == "F16" %}from_half({{ x }}_bits)
        {% elif type.name == "Bf16" %}bitcast<f32>({{ x }}_bits << 16)
        {% elif type.name == "Bool" %}i32({{ x }}_bits != 0)
        {% else %}{{ narrowed(x ~ "_bits", type) }}{% endif %};
{% elif step.kind == "constant" %}
    let {{ x }} = bitcast<{{ "f32" if step.to.is_float else "i32" }}>({{ step.bits }});
{% elif step.kind == "cast" %}
    let {{ x }} = {% if step.to.is_float %}f32(x{{ step.of }})
        {% elif step.to.name == "Bool" %}i32(f32(x{{ step.of }}) != 0)
        {% else %}{{ narrowed("x" ~ step.of, step.to) }}{% endif %};
{% else %}
    {% set type = "f32" if step.is_float else "i32" %}
    var {{ x }}: {{ type }};
    {
        {% for operand in step.of %}let {{ "abc"[loop.index0] }} = {{ type }}(x{{ operand }});{% endfor %}
        {% set special = on_floats if step.is_float else on_integers %}
        {{ x }} = {{ type }}({{ special[step.operator] if step.operator in special else operators[step.operator] }});
    }
{% endif %}
{% endmacro %}

{% set height, width = unit %}
{% call entry(64, 0, when) %}
    let across = ({{ columns }} + {{ width - 1 }}) / {{ width }};
    let end = ({{ rows }} + {{ height - 1 }}) / {{ height }} * across;
    for (var index = group.x * 64 + thread; index < end; index += {{ 64 * groups }}) {
        var v = vec4u();
        {{ count("n", height * width) }} {
            let row = index / across * {{ height }} + n / {{ width }};
            let column = index % across * {{ width }} + n % {{ width }};
            if row < {{ rows }} && column < {{ columns }} {
                let x0 = row * {{ length }} + column;
                {% for step in recipe %}{{ follow(step, "x" ~ loop.index) }}{% endfor %}
                {% set x = "x" ~ recipe | length %}
                {% if packing.kind == "float" %}
                    let bits = bitcast<u32>(f32({{ x }}));
                {% elif packing.kind == "half" %}
                    let bits = to_half({{ x }}) << (n % 2 * 16);
                {% else %}
                    let bits = (u32({{ x }}) - {{ packing.least }}) << (n % 4 * 8 + n % {{ width }} / 4 * 4);
                {% endif %}
                v |= select(vec4u(), vec4u(bits), component(n / {{ height * width // 4 }}));
            }
        }
        let at = {{ at }} + index / across * (({{ all_columns }} + {{ width - 1 }}) / {{ width }}) + index % across;
        if at < {{ page_units }} { packed[at] = v; }
    }
{% endcall %}
