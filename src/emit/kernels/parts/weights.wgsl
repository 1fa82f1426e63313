## Reads row `4 * k + j` of a matrix in any format. Fetching is apart from decoding, so that a
## kernel can work on while the memory answers. Each macro is one expression.

## A unit of 16 bytes, counted from the start of the first of some consecutive pages.
#macro unit(pages, index)
    #if pages | length == 1
    {{ pages[0] }}[{{ index }}]
    #else
    array(
        #for page in pages
        {{ page }}[min(({{ index }}) % PAGE_UNITS, arrayLength(&{{ page }}) - 1)],
        #endfor
    )[({{ index }}) / PAGE_UNITS]
    #endif
#endmacro

#macro vector(matrix, column)
    #set index
    {{ matrix.at }} + {{ column }}
    #endset
    floats({{ unit(matrix.pages, index) }})
#endmacro

## The scales or the zeros of a quad of codes.
#macro factor(source, format, k, j, column)
    #if source.kind == "same"
    vec4u({{ source.bits }})
    #else
    #set table, block = source.table, format.block_rows
    #set index
        #if block.kind == "all"
        {{ table.at }} + {{ column }} / {{ format.block_quads }}
        #elif block.kind == "fours"
        {{ table.at }} + {{ k }} / {{ block.count }} * {{ table.pitch }} + {{ column }} / {{ format.block_quads }}
        #else
        {{ table.at }} + ({{ k }} * 4 + {{ j }}) / {{ block.count }} * {{ table.pitch }} + {{ column }} / {{ format.block_quads }}
        #endif
    #endset
    {{ unit(table.pages, index) }}
    #endif
#endmacro

## The type of what `fetch` gives.
#macro fetched_type(matrix)
    {{ "array<vec4u, 3>" if matrix.format.kind == "codes" else "vec4u" }}
#endmacro

#macro fetch(matrix, k, j, column)
    #set format = matrix.format
    #set index
        #if format.kind == "float"
        {{ matrix.at }} + ({{ k }} * 4 + {{ j }}) * {{ matrix.pitch }} + {{ column }}
        #elif format.kind == "half"
        {{ matrix.at }} + ({{ k }} * 2 + {{ j }} / 2) * {{ matrix.pitch }} + {{ column }}
        #elif format.bits == 8
        {{ matrix.at }} + {{ k }} * {{ matrix.pitch }} + {{ column }}
        #else
        {{ matrix.at }} + {{ k }} * {{ matrix.pitch }} + {{ column }} / 2
        #endif
    #endset
    #if format.kind == "codes"
    array(
        {{ unit(matrix.pages, index) }},
        {{ factor(format.zero, format, k, j, column) }},
        {{ factor(format.scale, format, k, j, column) }},
    )
    #else
    {{ unit(matrix.pages, index) }}
    #endif
#endmacro

#macro decode(matrix, fetched, j, column)
    #set format = matrix.format
    #if format.kind == "float"
    floats({{ fetched }})
    #elif format.kind == "half"
    halves({{ fetched }}, {{ j }})
    #elif format.bits == 8
    dequantize({{ fetched }}, {{ j }}, 0, 255, {{ format.least }})
    #else
    dequantize({{ fetched }}, {{ j }}, {{ column }} % 2 * 4, 15, {{ format.least }})
    #endif
#endmacro
