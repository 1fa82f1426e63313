## Sizes, addresses and conditions. Each macro but the last two is one expression.
## Where one takes a `row` or a `column`, that is WGSL, in brackets unless it is a name.

#macro size(amount)
    #if amount.dims
    ({{ amount.factor }}{% for dim in amount.dims %} * header[{{ dim // 4 }}].{{ "xyzw"[dim % 4] }}{% endfor %})
    #else
    {{ amount.factor }}
    #endif
#endmacro

## A row of a tensor or an input that the whole batch may share.
#macro wrapped(source, row)
    {{ row }}{% if source.wrap %} % {{ size(source.wrap) }}{% endif %}
#endmacro

#macro address(tensor, row, column)
    {{ tensor.at }} + {{ wrapped(tensor, row) }} * {{ tensor.pitch }} + {{ column }}
#endmacro

#macro quad(tensor, row, column)
    scratch[{{ address(tensor, row, column) }}]
#endmacro

#macro integer(input, row)
    inputs[HEADER_WORDS{% for term in input.at %} + {{ size(term) }}{% endfor %} + {{ wrapped(input, row) }}]
#endmacro

#macro holds(condition, row)
    #if condition.kind == "always"
    {{ "true" if condition.holds else "false" }}
    #elif condition.kind == "equals"
    ({{ integer(condition.input, row) }} == {{ condition.value }})
    #elif condition.kind == "below"
    ({{ integer(condition.input, row) }} < {{ condition.value }})
    #elif condition.kind == "starts"
    ({{ row }} % {{ size(condition.period) }} == 0)
    #else
    select({{ holds(condition.otherwise, row) }}, {{ holds(condition.then, row) }}, {{ holds(condition.test, row) }})
    #endif
#endmacro

## Needs ROWS, first and end.
#macro return_unless_live(live)
    #if live
    // Nothing reads a tile that has no live row.
    for (var row = first; !{{ holds(live, "row") }}; row++) {
        if row + 1 == min(first + ROWS, end) { return; }
    }
    #endif
#endmacro

## Shares out the tile's rows of `quads` among the threads. Needs ROWS, THREADS, first and end.
#macro for_each_quad(quads)
    for (var turn = 0u; turn < (ROWS * {{ quads }} + THREADS - 1) / THREADS; turn++) {
        let at = turn * THREADS + thread;
        let line = at / {{ quads }};
        let row = first + line;
        var column = at % {{ quads }};
        if row < end && (ROWS * {{ quads }} % THREADS == 0 || line < ROWS) {
            {{ caller() }}
        }
    }
#endmacro
