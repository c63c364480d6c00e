//! Buffers, and the addresses that stand for them.

use std::collections::HashMap;

use wgpu::BufferUsages;

use super::Adapter;
use super::connection::Connection;
use crate::Error;
use crate::wgpu::NO_BUFFER;

/// Arrays of the widest element then reach every byte.
const GRAIN: u64 = 16;
/// Addresses stay far from overflowing, even as signed numbers.
const MAX_NUMBER: u32 = 1 << 30;
const MAX_GROUPS: usize = 4096;

pub(super) struct Buffers {
    limit: u64,
    by_number: HashMap<u32, wgpu::Buffer>,
    last_number: u32,
    /// Bind groups, by the numbers of their buffers.
    groups: HashMap<Vec<u32>, wgpu::BindGroup>,
    key: Vec<u32>,
}

fn number_of(address: u64) -> u32 {
    (address >> 32) as u32
}

impl Buffers {
    pub(super) fn new(connection: &Connection, limit: u64) -> Result<Self, Error> {
        let by_number = HashMap::from([(number_of(NO_BUFFER), storage(connection, GRAIN)?)]);
        Ok(Self { limit, by_number, last_number: 0, groups: HashMap::new(), key: Vec::new() })
    }

    pub(super) fn allocate(&mut self, connection: &Connection, bytes: u64) -> Result<u64, Error> {
        if bytes > self.limit {
            return Err(Error::BeyondBindingLimit { bytes, limit: self.limit });
        }
        let buffer = storage(connection, bytes.max(1).next_multiple_of(GRAIN))?;
        while self.by_number.contains_key(&self.last_number) {
            self.last_number = (self.last_number + 1) % MAX_NUMBER;
        }
        self.by_number.insert(self.last_number, buffer);
        Ok(u64::from(self.last_number) << 32)
    }

    /// Gives its size. Work that is queued keeps the buffer alive.
    pub(super) fn free(&mut self, address: u64) -> u64 {
        self.groups.retain(|numbers, _| !numbers.contains(&number_of(address)));
        self.by_number.remove(&number_of(address)).map_or(0, |buffer| buffer.size())
    }

    /// The buffer that has `bytes` from `address` on, and where they start in it.
    pub(super) fn find(&self, address: u64, bytes: u64) -> Result<(&wgpu::Buffer, u64), Error> {
        let (buffer, start) = (self.by_number.get(&number_of(address)), address & u64::from(u32::MAX));
        let found = buffer.filter(|buffer| start + bytes <= buffer.size()).map(|buffer| (buffer, start));
        found.ok_or_else(|| Error::Card(format!("no tensor of the wgpu device is at {address:#x}")))
    }

    pub(super) fn group(
        &mut self,
        device: &wgpu::Device,
        layout: &wgpu::BindGroupLayout,
        addresses: &[u64],
    ) -> Result<wgpu::BindGroup, Error> {
        self.key.clear();
        self.key.extend(addresses.iter().copied().map(number_of));
        if let Some(group) = self.groups.get(&self.key) {
            return Ok(group.clone());
        }
        let entry = |(binding, &address)| {
            Ok(wgpu::BindGroupEntry { binding, resource: self.find(address, 0)?.0.as_entire_binding() })
        };
        let entries: Vec<_> = (0..).zip(addresses).map(entry).collect::<Result<_, Error>>()?;
        let group =
            device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
        if self.groups.len() == MAX_GROUPS {
            self.groups.clear();
        }
        self.groups.insert(self.key.clone(), group.clone());
        Ok(group)
    }
}

pub(super) fn storage(connection: &Connection, bytes: u64) -> Result<wgpu::Buffer, Error> {
    connection.buffer(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
}

impl Adapter {
    /// The address of new memory, which holds zeros.
    pub fn allocate(&self, bytes: u64) -> Result<u64, Error> {
        let mut queue = self.queue()?;
        match queue.state.buffers.allocate(queue.connection, bytes) {
            // Work that has not been submitted may hold freed buffers.
            Err(Error::OutOfCardMemory { .. }) => {
                queue.flush()?;
                queue.state.buffers.allocate(queue.connection, bytes)
            }
            other => other,
        }
    }

    pub fn free(&self, address: u64) {
        if let Ok(mut queue) = self.queue() {
            let bytes = queue.state.buffers.free(address);
            // A failure is kept, for the next call that can report it.
            let _ = queue.add_weight(bytes / GRAIN);
        }
    }
}
