//! The source that wgpu would hand to Metal or DX12, on any machine.

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::Error;
use crate::wgpu::Language;

pub(super) fn parse(wgsl: &str) -> Result<naga::Module, Error> {
    naga::front::wgsl::parse_str(wgsl).map_err(|error| Error::Shader(error.emit_to_string(wgsl)))
}

pub fn translate(wgsl: &str, language: Language) -> Result<String, Error> {
    let module = parse(wgsl)?;
    let capabilities: Capabilities = match language {
        Language::Metal => msl::supported_capabilities(),
        Language::Hlsl => hlsl::supported_capabilities(),
    };
    let info = Validator::new(ValidationFlags::all(), capabilities)
        .validate(&module)
        .map_err(|error| Error::Shader(error.emit_to_string(wgsl)))?;
    let failed = |error: &dyn std::fmt::Display| Error::Shader(error.to_string());
    match language {
        Language::Metal => {
            let options = msl::Options {
                lang_version: (3, 1),
                fake_missing_bindings: true,
                zero_initialize_workgroup_memory: false,
                force_loop_bounding: false,
                ..Default::default()
            };
            let (source, entries) = msl::write_string(&module, &info, &options, &Default::default())
                .map_err(|error| failed(&error))?;
            entries
                .entry_point_names
                .into_iter()
                .try_for_each(|name| name.map(drop))
                .map_err(|error| failed(&error))?;
            Ok(source)
        }
        Language::Hlsl => {
            let options = hlsl::Options {
                shader_model: hlsl::ShaderModel::V6_6,
                fake_missing_bindings: true,
                zero_initialize_workgroup_memory: false,
                force_loop_bounding: false,
                ..Default::default()
            };
            let mut source = String::new();
            let entries = hlsl::Writer::new(&mut source, &options, &Default::default())
                .write(&module, &info, None)
                .map_err(|error| failed(&error))?;
            entries
                .entry_point_names
                .into_iter()
                .try_for_each(|name| name.map(drop))
                .map_err(|error| failed(&error))?;
            Ok(source)
        }
    }
}
