//! Compiles WGSL into pipelines.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use wgpu::{BindGroupLayout, BindGroupLayoutEntry, BufferBindingType};

use super::connection::Connection;
use super::translate::parse;
use super::{Adapter, ProcessLocal};
use crate::Error;

/// What an entry sees of the parameters' buffer: the header, and up to 4 KiB.
pub(super) const PARAMETER_WINDOW: NonZeroU64 = NonZeroU64::MIN.saturating_add(15 + 4096);
const STORAGE: BufferBindingType = BufferBindingType::Storage { read_only: false };

pub(super) struct Shaders {
    /// Of bind group 0.
    pub(super) common_layout: BindGroupLayout,
    /// Of bind group 1, by its number of buffers.
    layouts: Mutex<HashMap<usize, BindGroupLayout>>,
    /// Classes of arguments that come to the same text share a module.
    modules: Mutex<HashMap<blake3::Hash, Weak<Module>>>,
}

pub struct Module {
    pub(super) entries: ProcessLocal<Vec<Entry>>,
}

pub(super) struct Entry {
    pub(super) pipeline: wgpu::ComputePipeline,
    pub(super) layout: BindGroupLayout,
}

impl Shaders {
    pub(super) fn new(connection: &Connection, cuts_loops: bool) -> Self {
        let bindings = [BufferBindingType::Uniform].into_iter().chain(cuts_loops.then_some(STORAGE));
        Self {
            common_layout: layout(&connection.device, bindings),
            layouts: Mutex::default(),
            modules: Mutex::default(),
        }
    }

    fn entry(
        &self,
        device: &wgpu::Device,
        module: &wgpu::ShaderModule,
        (name, bindings): (&str, usize),
    ) -> Entry {
        let new_layout = || layout(device, std::iter::repeat_n(STORAGE, bindings));
        let layout = self
            .layouts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(bindings)
            .or_insert_with(new_layout)
            .clone();
        let whole = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&self.common_layout), Some(&layout)],
            ..Default::default()
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(name),
            layout: Some(&whole),
            module,
            entry_point: Some(name),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Entry { pipeline, layout }
    }
}

fn layout(device: &wgpu::Device, bindings: impl Iterator<Item = BufferBindingType>) -> BindGroupLayout {
    let entry = |(binding, ty)| BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: ty == BufferBindingType::Uniform,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}

impl Adapter {
    /// Compiles the entries with these names and numbers of buffers.
    ///
    /// # Safety
    ///
    /// Nothing checks the code as it runs. With the buffers and parameters that it is launched with, it must stay
    /// within its arrays, never divide by zero, and end.
    pub unsafe fn compile(&self, wgsl: &str, entries: &[(&str, usize)]) -> Result<Arc<Module>, Error> {
        let (connection, shaders, key) =
            (self.connection.get()?, self.shaders.get()?, blake3::hash(wgsl.as_bytes()));
        let modules = || shaders.modules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(module) = modules().get(&key).and_then(Weak::upgrade) {
            return Ok(module);
        }
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(wgsl.into()) };
        let entries = connection.attempt(|device| {
            // SAFETY: the caller's promise is the same.
            let module = unsafe {
                device.create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::unchecked())
            };
            entries.iter().map(|&entry| shaders.entry(device, &module, entry)).collect()
        });
        connection.check()?;
        // wgpu's error leaves out where the text is wrong.
        let located = |error: &dyn ToString| parse(wgsl).err().unwrap_or(Error::Shader(error.to_string()));
        let entries = ProcessLocal::new(entries.map_err(|error| located(&error))?);
        let (module, mut modules) = (Arc::new(Module { entries }), modules());
        modules.retain(|_, module| module.strong_count() > 0);
        modules.insert(key, Arc::downgrade(&module));
        Ok(module)
    }
}
