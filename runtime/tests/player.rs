//! The player, on a hand-written plan: `sums[b] = table[ids[b, 0]] + table[ids[b, 1]] + bias`.

use std::task::{Context, Waker};

use oneplan_runtime::format::{self, Count, Dispatch, File, Variant};
use oneplan_runtime::{Call, Error, Gpu, Plan, Player, Tensor};

const WGSL: &str = "
struct Header { dims: vec4u, more: array<vec4u, 3> }
@group(0) @binding(0) var<uniform> header: Header;
@group(0) @binding(2) var<storage> call: array<i32>;
@group(0) @binding(3) var<storage> table: array<u32>;
@group(0) @binding(4) var<storage, read_write> result: array<f32>;
@group(0) @binding(5) var<storage, read_write> kept: array<f32>;

fn entry(at: u32) -> f32 {
    let id = u32(call[16 + at]);
    return f32(extractBits(table[id / 4], id % 4 * 8, 8));
}
@compute @workgroup_size(1) fn keep_bias() {
    kept[0] = entry(2 * header.dims.x);
    kept[1] += 1;
}
@compute @workgroup_size(1) fn sum(@builtin(workgroup_id) group: vec3u) {
    result[group.x] = entry(2 * group.x) + entry(2 * group.x + 1) + kept[0];
    result[header.dims.x] = kept[1];
}
";
/// Its length is no multiple of 4, and it starts at an odd offset in its file.
const MODEL: &[u8] = &[99, 0, 10, 20, 30, 40];
const FILES: [&[u8]; 2] = [MODEL, WGSL.as_bytes()];

fn plan() -> Plan {
    // From seed 7 the generator gives 0, 2 and 1, so the probe expects 0 + 20 + 10.
    let variant = |name: &str, batch: u32| {
        format!(
            r#"{{"name": "{name}", "batch": {batch}, "buffers": [{}, {}, 8],
                "dispatches": [[0, [0, 2, 1, 3], [], [1], 2], [1, [0, 2, 1, 3], [], [[0]]]],
                "probe": {{"seed": 7, "dims": [1], "samples": [[0, 30]]}}}}"#,
            4 * (17 + 2 * batch),
            4 * (batch + 1)
        )
    };
    let files = [File::describing("m.onnx", MODEL), File::describing("m.wgsl", WGSL.as_bytes())];
    let files = files.map(|File { path, size, sha256 }| {
        format!(r#"{{"path": "{path}", "size": {size}, "sha256": "{sha256}"}}"#)
    });
    let json = format!(
        r#"{{"format": 1, "files": [{}], "dims": [{{"name": "batch", "max": 100}}],
            "inputs": [{{"name": "ids", "shape": [[1, 0], 2], "range": [0, 4]}},
                       {{"name": "bias", "shape": [], "range": [0, 4]}}],
            "outputs": [{{"name": "sums", "shape": [[1, 0]]}}, {{"name": "runs", "shape": []}}],
            "tolerance": 0.0002,
            "kernels": [{{"file": 1, "entry": "keep_bias", "reads": 2}},
                        {{"file": 1, "entry": "sum", "reads": 2}}],
            "load": {{"buffers": [8], "staging": [], "uploads": [[0, 1, 5, 2, 0]], "dispatches": []}},
            "variants": [{}, {}]}}"#,
        files.join(","),
        variant("one", 1),
        variant("four", 4)
    );
    Plan::parse(json.as_bytes()).unwrap()
}

fn player(edit: impl FnOnce(&mut Plan)) -> Player {
    let mut plan = plan();
    edit(&mut plan);
    Player::load(&Gpu::open().unwrap(), plan, &FILES).unwrap()
}

fn call(ids: &[i32], bias: i32) -> Call {
    Call { dims: vec![ids.len() as u32 / 2], inputs: vec![ids.to_vec(), vec![bias]] }
}

fn sums(player: &mut Player, ids: &[i32], bias: i32) -> Vec<f32> {
    player.run_blocking(&call(ids, bias)).unwrap().remove(0).data
}

#[test]
fn takes_the_first_variant_that_holds_the_batch_and_splits_larger_ones() {
    let mut player = player(|_| ());
    assert_eq!(sums(&mut player, &[1, 4], 2), [70.0]);
    assert_eq!((&*player.variant().unwrap().name, player.memory()), ("one", (8, 76 + 8 + 8)));
    assert_eq!(sums(&mut player, &[1, 4, 0, 0], 1), [60.0, 10.0]);
    assert_eq!(player.variant().unwrap().name, "four");
    let ids: Vec<_> = (0..9).flat_map(|row| [row % 5, row / 5]).collect();
    assert_eq!(sums(&mut player, &ids, 0), [0., 10., 20., 30., 40., 10., 20., 30., 40.]);
}

#[test]
fn joined_calls_get_their_own_answers_in_order() {
    let calls = [call(&[1, 1], 0), call(&[1, 1], 1), call(&[2, 2, 3, 3], 0), call(&[0, 4], 1)];
    let answers = pollster::block_on(player(|_| ()).run_all(&calls)).unwrap();
    let sums: Vec<_> = answers.into_iter().map(|mut outputs| outputs.remove(0)).collect();
    let tensor = |data: &[f32]| Tensor { shape: vec![data.len()], data: data.to_vec() };
    assert_eq!(sums, [tensor(&[20.]), tensor(&[30.]), tensor(&[40., 60.]), tensor(&[50.])]);
}

#[test]
fn skips_a_dispatch_only_while_its_input_and_the_dimensions_stay() {
    let mut player = player(|plan| drop(plan.variants.remove(0)));
    let mut run = |ids: &[i32], bias| {
        let outputs = player.run_blocking(&call(ids, bias)).unwrap();
        (outputs[0].data[0], outputs[1].data[0])
    };
    // The probe was the first run.
    assert_eq!(run(&[1, 1], 2), (40.0, 2.0));
    assert_eq!(run(&[2, 2], 2), (60.0, 2.0));
    assert_eq!(run(&[3, 2], 2), (70.0, 2.0));
    assert_eq!(run(&[2, 2], 3), (70.0, 3.0));
    assert_eq!(run(&[2, 2, 0, 0], 3), (70.0, 4.0));
}

#[test]
fn falls_back_from_a_variant_that_is_not_offered_or_fails() {
    let faults: [fn(&mut Variant); 4] = [
        |variant| variant.features.push("telepathy".into()),
        |variant| _ = variant.limits.insert("maxComputeWorkgroupSizeX".into(), u32::MAX),
        |variant| variant.probe.samples[0].1 += 0.1,
        |variant| variant.dispatches[0].buffers[3] = 2,
    ];
    for fault in faults {
        let mut player = player(|plan| fault(&mut plan.variants[0]));
        assert_eq!(sums(&mut player, &[1, 4], 2), [70.0]);
        assert_eq!(player.variant().unwrap().name, "four");
    }
}

#[test]
fn a_failed_probe_is_reported_on_every_call() {
    let mut player =
        player(|plan| plan.variants.iter_mut().for_each(|v| v.probe.samples[0].1 = 5.));
    for _ in 0..2 {
        let error = player.run_blocking(&call(&[1, 1], 0)).unwrap_err();
        assert!(matches!(error, Error::Probe { expected: 5.0, found: 30.0, .. }), "{error}");
    }
}

#[test]
fn a_bad_call_is_a_typed_error_and_spoils_nothing() {
    let mut player = player(|_| ());
    let error = player.run_blocking(&call(&[1, 5], 0)).unwrap_err();
    assert!(matches!(error, Error::Format(format::Error::Range { value: 5, .. })), "{error}");
    let error = player.run_blocking(&call(&[1, 1, 1], 0)).unwrap_err();
    assert!(matches!(error, Error::Format(format::Error::Shape(_))), "{error}");
    assert_eq!(sums(&mut player, &[1, 2], 0), [30.0]);
}

#[test]
fn work_that_the_gpu_rejects_is_a_typed_error() {
    let faults: [fn(&mut Plan); 3] = [
        |plan| plan.kernels[1].entry = "absent".into(),
        |plan| plan.kernels[1].reads = 4,
        |plan| {
            let huge = |one: &mut Dispatch| one.workgroups = vec![Count::Fixed(u32::MAX); 3];
            plan.variants.iter_mut().flat_map(|variant| &mut variant.dispatches).for_each(huge);
        },
    ];
    for fault in faults {
        let error = player(fault).run_blocking(&call(&[1, 1], 0)).unwrap_err();
        assert!(matches!(error, Error::Rejected(_)), "{error}");
    }
}

#[test]
fn files_are_checked_by_hash() {
    let gpu = Gpu::open().unwrap();
    for model in [&[99, 0, 10, 20, 30, 41][..], &MODEL[..3]] {
        let error = Player::load(&gpu, plan(), &[model, FILES[1]]).err().unwrap();
        assert!(matches!(error, Error::Format(format::Error::Changed { .. })), "{error}");
    }
    let crlf = WGSL.replace('\n', "\r\n");
    let mut player = Player::load(&gpu, plan(), &[MODEL, crlf.as_bytes()]).unwrap();
    assert_eq!(sums(&mut player, &[1, 2], 0), [30.0]);
}

#[test]
fn a_borrowed_device_outlives_its_players_and_its_loss_is_a_typed_error() {
    let adapter = Gpu::adapter().unwrap();
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    let load = || Player::load(&Gpu::borrowing(&device, &queue), plan(), &FILES).unwrap();
    assert_eq!(sums(&mut load(), &[1, 2], 0), [30.0]);
    let mut player = load();
    assert_eq!(sums(&mut player, &[3, 4], 0), [70.0]);
    device.destroy();
    for ids in [&[1, 1][..], &[1, 1], &[1, 1, 2, 2]] {
        let error = player.run_blocking(&call(ids, 0)).unwrap_err();
        assert!(matches!(error, Error::Lost), "{error}");
    }
}

#[test]
fn neither_a_cancelled_call_nor_waking_leaves_a_stale_answer() {
    let mut player = player(|_| ());
    player.wake().unwrap();
    assert_eq!(sums(&mut player, &[1, 1], 1), [30.0]);
    let cancelled = call(&[4, 4], 4);
    let mut future: std::pin::Pin<Box<dyn Future<Output = _> + Send>> =
        Box::pin(player.run(&cancelled));
    let _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    drop(future);
    assert_eq!(sums(&mut player, &[1, 1], 1), [30.0]);
    player.wake().unwrap();
    assert_eq!(sums(&mut player, &[2, 1], 1), [40.0]);
}

#[test]
fn times_each_dispatch() {
    let mut player = player(|_| ());
    assert!(!player.time(&call(&[1, 1], 0)).unwrap().is_zero());
    assert_eq!(player.profile(&call(&[1, 1], 0)).unwrap().len(), 2);
    assert!(matches!(player.time(&call(&[0; 10], 0)), Err(Error::Unsupported)));
}

#[test]
fn a_device_that_is_too_small_for_every_variant_is_told_which_limit_it_lacks() {
    let mut plan = plan();
    for variant in &mut plan.variants {
        variant.limits.insert("maxComputeInvocationsPerWorkgroup".into(), 256);
    }
    let adapter = Gpu::adapter().unwrap();
    let required_limits =
        wgpu::Limits { max_compute_invocations_per_workgroup: 128, ..Default::default() };
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
    let error = Player::load(&Gpu::borrowing(&device, &queue), plan, &FILES).err().unwrap();
    assert!(error.to_string().contains(r#""maxComputeInvocationsPerWorkgroup" of 256, not 128"#));
}
