## The one entry point of all load kernels, since a driver takes long over each pipeline.
##
## @param cases  The names of their functions. A dispatch's first argument chooses among them
@compute @workgroup_size(64)
fn {{ name }}(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    #for case in cases
    if argument(0) == {{ loop.index0 }} { {{ case }}(group, thread); }
    #endfor
}
