//! Translates WGSL as wgpu does on Apple's systems and on Windows, where no test runs.

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};

/// Panics unless every entry point becomes both Metal and HLSL.
pub fn translate(wgsl: &str) {
    let module = naga::front::wgsl::parse_str(wgsl).unwrap();
    let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module);
    let info = info.unwrap();

    let options = msl::Options { lang_version: (2, 4), ..Default::default() };
    let (_, metal) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    // The model that FXC compiles.
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V5_1, ..Default::default() };
    let (mut text, pipeline) = (String::new(), Default::default());
    let direct3d = hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None);

    let metal = metal.entry_point_names.into_iter().map(Result::unwrap);
    let direct3d = direct3d.unwrap().entry_point_names.into_iter().map(Result::unwrap);
    assert_eq!([metal.count(), direct3d.count()], [module.entry_points.len(); 2]);
}
