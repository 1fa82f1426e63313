## Spells a `schedule::kernel::RecipeOp`. The result of operation `n` is `xn`.
#from "parts/weights" import unit

#set operators = {
    "Abs": "abs(a)", "Neg": "-a", "Not": "a == 0", "Relu": "max(a, 0)", "Where": "select(c, b, a != 0)",
    "Add": "a + b", "Sub": "a - b", "Mul": "a * b", "Min": "min(a, b)", "Max": "max(a, b)",
    "Equal": "a == b", "Less": "a < b", "LessOrEqual": "a <= b", "Greater": "a > b", "GreaterOrEqual": "a >= b",
    "And": "a != 0 && b != 0", "Or": "a != 0 || b != 0", "Xor": "(a != 0) != (b != 0)",
    "BitwiseAnd": "i32(a) & i32(b)", "BitwiseOr": "i32(a) | i32(b)", "BitwiseXor": "i32(a) ^ i32(b)",
    "ShiftLeft": "select(0, i32(a) << u32(b), u32(b) < 32)",
    "ShiftRight": "select(0, i32(u32(a) >> u32(b)), u32(b) < 32)",
}
#set on_floats = {
    "Ceil": "ceil(a)", "Floor": "floor(a)", "Round": "round(a)", "Div": "divide(a, b)",
    "Mod": "a - b * floor(divide(a, b))", "Remainder": "a - b * trunc(divide(a, b))",
}
## Drivers differ on `%` of negative integers.
#set on_integers = {
    "Ceil": "a", "Floor": "a", "Round": "a", "Div": "select(a / b, 0, b == 0)",
    "Mod": "select(a - a / b * b + select(0, b, a / b * b != a && (a ^ b) < 0), 0, b == 0)",
    "Remainder": "select(a - a / b * b, 0, b == 0)",
}

#macro narrowed(n, type)
    #if type.bits >= 32
    i32(x{{ n }})
    #elif type.is_signed
    extractBits(i32(x{{ n }}), 0, {{ type.bits }})
    #else
    i32(x{{ n }}) & {{ 2 ** type.bits - 1 }}
    #endif
#endmacro

#macro operation(it, n)
    #if it.kind == "locate"
    var x{{ n }} = {{ it.offset }};
    {
        var rest = u32(x{{ it.index }});
        #for size, stride in it.digits[1:] | reverse
        x{{ n }} += rest % {{ size }} * {{ stride }};
        rest /= {{ size }};
        #endfor
        #if it.digits
        x{{ n }} += rest * {{ it.digits[0][1] }};
        #endif
    }
    #elif it.kind == "read"
    #set type = it.stored
    // A file aligns nothing, so an element is put together from its bytes.
    var x{{ n }}_bits = 0u;
    for (var i = 0u; i < {{ ceil([type.bits, 32] | min, 8) }}; i++) {
        #if type.bits >= 8
        let byte = {{ it.byte }} + u32(x{{ it.index }}) * {{ type.bits // 8 }} + i;
        #else
        let byte = {{ it.byte }} + u32(x{{ it.index }}) / {{ 8 // type.bits }};
        #endif
        x{{ n }}_bits |= (({{ unit(it.pages, "byte / 16") }}[byte / 4 % 4] >> (byte % 4 * 8)) & 255) << (i * 8);
    }
    #if type.bits < 8
    x{{ n }}_bits >>= u32(x{{ it.index }}) % {{ 8 // type.bits }} * {{ type.bits }};
    #endif
    #if type.name == "F32"
    let x{{ n }} = bitcast<f32>(x{{ n }}_bits);
    #elif type.name == "F16"
    let x{{ n }} = from_half(x{{ n }}_bits);
    #elif type.name == "Bf16"
    let x{{ n }} = bitcast<f32>(x{{ n }}_bits << 16);
    #elif type.name == "Bool"
    let x{{ n }} = i32(x{{ n }}_bits != 0);
    #else
    let x{{ n }} = {{ narrowed(n ~ "_bits", type) }};
    #endif
    #elif it.kind == "constant"
    let x{{ n }} = bitcast<{{ "f32" if it.to.is_float else "i32" }}>({{ it.bits }});
    #elif it.kind == "cast" and it.to.is_float
    let x{{ n }} = f32(x{{ it.of }});
    #elif it.kind == "cast" and it.to.name == "Bool"
    let x{{ n }} = i32(f32(x{{ it.of }}) != 0);
    #elif it.kind == "cast"
    let x{{ n }} = {{ narrowed(it.of, it.to) }};
    #elif it.kind == "compute"
    #set type, special = ("f32", on_floats) if it.is_float else ("i32", on_integers)
    var x{{ n }}: {{ type }};
    {
        #for operand in it.of
        let {{ "abc"[loop.index0] }} = {{ type }}(x{{ operand }});
        #endfor
        x{{ n }} = {{ type }}({{ special[it.operator] if it.operator in special else operators[it.operator] }});
    }
    #endif
#endmacro
