//! Work in order. It is kept as a list, and submitted once there is enough of it or somebody waits.

use std::sync::MutexGuard;

use wgpu::BufferUsages;

use super::connection::Connection;
use super::memory::{Buffers, storage};
use super::shaders::{PARAMETER_WINDOW, Shaders};
use crate::Error;
use crate::wgpu::{Launch, Properties};

/// The room for the parameters of one submission.
const PARAMETER_BYTES: usize = 1 << 20;
/// The number of programs, then zeros.
const HEADER_BYTES: usize = 16;
/// Weight is counted in threads. A submission starts at this much, so a large launch starts at once.
const ENOUGH_WEIGHT: u64 = 1 << 22;
const LAUNCH_WEIGHT: u64 = ENOUGH_WEIGHT / 128;
const USUAL_THREADS: u64 = 128;
const MAX_GRID_WIDTH: u32 = 65_535;

pub(super) enum Command {
    Dispatch { pipeline: wgpu::ComputePipeline, buffers: wgpu::BindGroup, parameters: u32, grid: [u32; 2] },
    Clear { buffer: wgpu::Buffer, start: u64, bytes: u64 },
    Timestamp { set: wgpu::QuerySet, index: u32 },
}

pub(super) struct State {
    pub(super) buffers: Buffers,
    pub(super) commands: Vec<Command>,
    weight: u64,
    /// While any timing is under way, work waits as long as it can, so that the adapter never waits for the host.
    pub(super) timings: u32,
    parameters: Vec<u8>,
    parameter_alignment: usize,
    parameter_buffer: wgpu::Buffer,
    common_group: wgpu::BindGroup,
    /// Entries set its first word if the driver has cut their loops short.
    pub(super) cut_loops: Option<wgpu::Buffer>,
    /// Its address and size.
    workspace: Option<(u64, u64)>,
}

pub struct Queue<'a> {
    pub(super) connection: &'a Connection,
    pub(super) state: MutexGuard<'a, State>,
}

impl State {
    pub(super) fn new(
        connection: &Connection,
        shaders: &Shaders,
        properties: &Properties,
    ) -> Result<Self, Error> {
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let parameter_buffer = connection.buffer(PARAMETER_BYTES as u64 + PARAMETER_WINDOW.get(), usage)?;
        let cut_loops = properties.cuts_loops.then(|| storage(connection, 16)).transpose()?;
        let window =
            wgpu::BufferBinding { buffer: &parameter_buffer, offset: 0, size: Some(PARAMETER_WINDOW) };
        let resources = [wgpu::BindingResource::Buffer(window)].into_iter();
        let resources = resources.chain(cut_loops.iter().map(wgpu::Buffer::as_entire_binding));
        let entries: Vec<_> = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &shaders.common_layout, entries: &entries };
        Ok(Self {
            buffers: Buffers::new(connection, properties.buffer_bytes)?,
            commands: Vec::new(),
            weight: 0,
            timings: 0,
            parameters: Vec::new(),
            parameter_alignment: connection.device.limits().min_uniform_buffer_offset_alignment.max(16)
                as usize,
            common_group: connection.device.create_bind_group(&descriptor),
            parameter_buffer,
            cut_loops,
            workspace: None,
        })
    }
}

impl Queue<'_> {
    /// The address of memory for one launch, whose first `zeroed` bytes are zero.
    pub fn workspace(&mut self, bytes: u64, zeroed: u64) -> Result<u64, Error> {
        let state = &mut *self.state;
        if let Some((address, _)) = state.workspace.take_if(|&mut (_, size)| size < bytes) {
            state.weight += state.buffers.free(address) / 16;
        }
        let address = match state.workspace {
            Some((address, _)) => address,
            None => state.workspace.insert((state.buffers.allocate(self.connection, bytes)?, bytes)).0,
        };
        self.zero(address, zeroed).map(|()| address)
    }

    /// Clears the start of an allocation, up to the end of a word.
    pub fn zero(&mut self, address: u64, bytes: u64) -> Result<(), Error> {
        let (buffer, start) = self.state.buffers.find(address, bytes)?;
        let command = Command::Clear { buffer: buffer.clone(), start, bytes: bytes.next_multiple_of(4) };
        self.state.commands.extend((bytes > 0).then_some(command));
        Ok(())
    }

    pub fn launch(&mut self, launch: &Launch<'_>) -> Result<(), Error> {
        if self.state.parameters.len() >= PARAMETER_BYTES {
            self.flush()?;
        }
        let (state, entry) = (&mut *self.state, &launch.module.entries.get()?[launch.entry]);
        let buffers = state.buffers.group(&self.connection.device, &entry.layout, launch.buffers)?;
        let start = state.parameters.len();
        state.parameters.extend(launch.programs.to_le_bytes());
        state.parameters.resize(start + HEADER_BYTES, 0);
        state.parameters.extend(launch.parameters);
        state.parameters.resize(state.parameters.len().next_multiple_of(state.parameter_alignment), 0);
        let rows = launch.programs.div_ceil(MAX_GRID_WIDTH).max(1);
        state.commands.push(Command::Dispatch {
            pipeline: entry.pipeline.clone(),
            buffers,
            parameters: start as u32,
            grid: [launch.programs.div_ceil(rows), rows],
        });
        self.add_weight(LAUNCH_WEIGHT + u64::from(launch.programs) * USUAL_THREADS)
    }

    pub(super) fn add_weight(&mut self, weight: u64) -> Result<(), Error> {
        self.state.weight += weight;
        if self.state.weight >= ENOUGH_WEIGHT && self.state.timings == 0 { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> Result<(), Error> {
        self.flush_with(|_| {})
    }

    /// Submits the commands, followed by what `more` encodes.
    pub(super) fn flush_with(&mut self, more: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<(), Error> {
        let (state, connection) = (&mut *self.state, self.connection);
        if !state.parameters.is_empty() {
            connection.queue.write_buffer(&state.parameter_buffer, 0, &state.parameters);
        }
        let mut encoder = connection.device.create_command_encoder(&Default::default());
        let is_dispatch = |command: &Command| matches!(command, Command::Dispatch { .. });
        for run in state.commands.chunk_by(|first, second| is_dispatch(first) && is_dispatch(second)) {
            encode(&mut encoder, run, &state.common_group);
        }
        more(&mut encoder);
        state.commands.clear();
        state.parameters.clear();
        state.weight = 0;
        connection.submit(encoder)
    }
}

/// One command, or several dispatches, which share a pass.
fn encode(encoder: &mut wgpu::CommandEncoder, run: &[Command], common_group: &wgpu::BindGroup) {
    let timestamp_writes = match &run[0] {
        &Command::Clear { ref buffer, start, bytes } => {
            return encoder.clear_buffer(buffer, start, Some(bytes));
        }
        &Command::Timestamp { ref set, index } => Some(wgpu::ComputePassTimestampWrites {
            query_set: set,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(index),
        }),
        Command::Dispatch { .. } => None,
    };
    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
    for command in run {
        if let &Command::Dispatch { ref pipeline, ref buffers, parameters, grid: [width, rows] } = command {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, common_group, &[parameters]);
            pass.set_bind_group(1, buffers, &[]);
            pass.dispatch_workgroups(width, rows, 1);
        }
    }
}
