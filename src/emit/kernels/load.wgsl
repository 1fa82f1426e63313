## Follows a weight's recipe for each element, and packs the elements into units of 16 bytes.
##
## @param packing      How elements fill a unit
## @param unit         The rows and columns that a unit holds
## @param groups       The workgroups that share the weight
## @param at           Where its first unit goes
## @param rows         Its rows
## @param columns      How many columns of each are written
## @param length       How many it has
## @param all_columns  The columns of the matrix that it is a part of
## @param recipe       The operations that lead from an element's index, `x0`, to the element
#from "parts/recipe" import operation

fn {{ name }}(group: vec3u, thread: u32) {
    const THREADS = 64;
    const HEIGHT = {{ unit[0] }};
    const WIDTH = {{ unit[1] }};
    {{ arguments }}
    let across = ({{ columns }} + WIDTH - 1) / WIDTH;
    let end = ({{ rows }} + HEIGHT - 1) / HEIGHT * across;
    for (var index = group.x * THREADS + thread; index < end; index += THREADS * {{ groups }}) {
        var v = vec4u();
        for (var n = 0u; n < HEIGHT * WIDTH; n++) {
            let row = index / across * HEIGHT + n / WIDTH;
            let column = index % across * WIDTH + n % WIDTH;
            if row < {{ rows }} && column < {{ columns }} {
                let x0 = row * {{ length }} + column;
                #for it in recipe
                {{ operation(it, loop.index) }}
                #endfor
                let element = x{{ recipe | length }};
                #if packing.kind == "float"
                let bits = bitcast<u32>(f32(element));
                #elif packing.kind == "half"
                let bits = to_half(element) << (n % 2 * 16);
                #else
                let bits = (u32(element) - {{ packing.least }}) << (n % 4 * 8 + n % WIDTH / 4 * 4);
                #endif
                v |= select(vec4u(), vec4u(bits), component(n / (HEIGHT * WIDTH / 4)));
            }
        }
        let at = {{ at }} + index / across * (({{ all_columns }} + WIDTH - 1) / WIDTH) + index % across;
        if at < PAGE_UNITS { packed[at] = v; }
    }
}
