## Multiplies the few rows at the start of smem by the block of a matrix that starts at quad `top`
## of its depth and quad `left` of its columns. The depth is split among the threads, and each
## weight goes from memory straight into the registers of the thread that needs it.
## `weights` names those registers. Needs ROWS, THREADS, first, end and smem.
#from "parts/memory" import for_each_quad
#from "parts/weights" import decode, fetch, fetched_type

## Runs the caller for each block of four by four weights that this thread takes in one turn.
#macro for_each_block(product, turn, top, left)
#set tile = product.tile
for (var i = 0u; i < {{ tile.blocks_each }}; i++) {
    let step = ({{ turn }} * {{ tile.blocks_each }} + i) * {{ tile.splits }} + thread / {{ tile.lanes }};
    for (var j = 0u; j < {{ ceil(tile.span, tile.lanes) }}; j++) {
        var k = {{ top }} + step;
        var column = {{ left }} + thread % {{ tile.lanes }} + j * {{ tile.lanes }};
        #if product.is_ragged
        k = min(k, {{ product.depth }} - 1);
        column = min(column, {{ product.quads }} - 1);
        #endif
        {{ caller() }}
    }
}
#endmacro

#macro fetch_turn(weights, product, turn, top, left)
#call for_each_block(product, turn, top, left)
    {{ weights }}[i][j] = array(
        #for n in range(4)
        {{ fetch(product.matrix, "k", n, "column") }},
        #endfor
    );
#endcall
#endmacro

## Asks for the first weights. The sooner this comes, the more of the wait is hidden.
#macro prefetch(weights, product, top, left)
#set tile = product.tile
var {{ weights }}: array<array<array<{{ fetched_type(product.matrix) }}, 4>, {{ ceil(tile.span, tile.lanes) }}>, {{ tile.blocks_each }}>;
{{ fetch_turn(weights, product, 0, top, left) }}
#endmacro

## Leaves the sums of each split in smem. `meanwhile` runs as soon as the weights are used up.
#macro multiply(weights, product, top, left, meanwhile="")
#set tile = product.tile
#set turns, columns = ceil(tile.depth, tile.splits * tile.blocks_each), ceil(tile.span, tile.lanes)
var {{ weights }}_sums: array<array<vec4f, ROWS>, {{ columns }}>;
workgroupBarrier();
for (var turn = 0u; turn < {{ turns }}; turn++) {
    #if turns > 1
    if turn > 0 {
        {{ fetch_turn(weights, product, "turn", top, left) }}
    }
    #endif
    #call for_each_block(product, "turn", top, left)
        let fetched = {{ weights }}[i][j];
        let block = mat4x4f(
            #for part in ["fetched[0]", "fetched[1]", "fetched[2]", "fetched[3]"]
            {{ decode(product.matrix, part, loop.index0, "column") }},
            #endfor
        );
        if {{ tile.depth }} % {{ tile.splits * tile.blocks_each }} == 0 || step < {{ tile.depth }} {
            for (var r = 0u; r < ROWS; r++) {
                {{ weights }}_sums[j][r] = accumulate({{ weights }}_sums[j][r], block, smem[r * {{ tile.depth }} + step]);
            }
        }
    #endcall
}
{{ meanwhile }}
workgroupBarrier();
for (var j = 0u; j < {{ columns }}; j++) {
    const SPAN = {{ tile.span }};
    const LANES = {{ tile.lanes }};
    const BUSY = LANES * {{ tile.splits }};
    let column = thread % LANES + j * LANES;
    if (BUSY == THREADS || thread < BUSY) && (SPAN % LANES == 0 || column < SPAN) {
        for (var r = 0u; r < ROWS; r++) {
            smem[(thread / LANES * ROWS + r) * SPAN + column] = {{ weights }}_sums[j][r];
        }
    }
}
workgroupBarrier();
#endmacro

## Adds up the splits, and hands each quad `v` to the caller, who may write it to `smem[at]`.
#macro reduce_splits(span, splits)
#set finish = caller()
#call for_each_quad(span)
    var v = vec4f();
    for (var part = 0u; part < {{ splits }}; part++) { v += smem[at + part * ROWS * {{ span }}]; }
    {{ finish }}
#endcall
#endmacro
