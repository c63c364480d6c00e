//! Copies between the host and the adapter.

use std::sync::mpsc;

use wgpu::BufferUsages;

use super::{Adapter, Queue};
use crate::Error;

/// The most that one copy keeps in staging memory.
const PIECE_BYTES: usize = 32 << 20;
/// Copies move whole words.
const WORD: usize = 4;

impl Adapter {
    /// Fills the start of an allocation. The rest of the last word becomes zero.
    pub fn upload(&self, bytes: &[u8], address: u64) -> Result<(), Error> {
        for (offset, piece) in (0..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES)) {
            let mut queue = self.queue()?;
            // wgpu puts a write in front of the next submission.
            if !queue.state.commands.is_empty() {
                queue.flush()?;
            }
            let (buffer, start) = queue.state.buffers.find(address + offset, piece.len() as u64)?;
            let (words, rest) = piece.split_at(piece.len() / WORD * WORD);
            let mut last = [0; WORD];
            last[..rest.len()].copy_from_slice(rest);
            let write = |_: &wgpu::Device| {
                queue.connection.queue.write_buffer(buffer, start, words);
                if !rest.is_empty() {
                    queue.connection.queue.write_buffer(buffer, start + words.len() as u64, &last);
                }
            };
            queue
                .connection
                .attempt(write)
                .map_err(|_| Error::OutOfCardMemory { bytes: piece.len() as u64 })?;
            queue.add_weight(piece.len() as u64 / 8)?;
        }
        self.connection.get()?.check()
    }

    /// Waits for all work so far, even if there is nothing to copy.
    pub fn download(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        if bytes.is_empty() {
            return self.queue()?.read(0, |_, _| {}).map(drop);
        }
        for (offset, piece) in (0..).step_by(PIECE_BYTES).zip(bytes.chunks_mut(PIECE_BYTES)) {
            let queue = self.queue()?;
            let (buffer, start) = queue.state.buffers.find(address + offset, piece.len() as u64)?;
            let (buffer, skipped) = (buffer.clone(), start as usize % WORD);
            let size = (skipped + piece.len()).next_multiple_of(WORD) as u64;
            let staged = queue.read(size, |encoder, staging| {
                encoder.copy_buffer_to_buffer(&buffer, start - skipped as u64, staging, 0, size);
            })?;
            piece.copy_from_slice(&staged[skipped..][..piece.len()]);
        }
        Ok(())
    }
}

impl Queue<'_> {
    /// Runs all work so far, and gives the bytes that `copy` then puts at the start of a buffer.
    pub(super) fn read(
        mut self,
        size: u64,
        copy: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
    ) -> Result<wgpu::BufferView, Error> {
        let (connection, cut_loops) = (self.connection, self.state.cut_loops.clone());
        let staging =
            connection.buffer(size + WORD as u64, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        self.flush_with(|encoder| {
            copy(encoder, &staging);
            cut_loops.inspect(|report| encoder.copy_buffer_to_buffer(report, 0, &staging, size, WORD as u64));
        })?;
        drop(self);
        let (sender, receiver) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |outcome| drop(sender.send(outcome)));
        connection.wait()?;
        // Another thread's wait may be the one that maps it.
        receiver.recv().map_err(|error| connection.fail(error))?.map_err(|error| connection.fail(error))?;
        let staged = staging.get_mapped_range(..).map_err(|error| connection.fail(error))?;
        if staged[size as usize..] != [0; WORD] {
            return Err(
                connection.fail("this software driver ends a thread's loops after 65,535 steps in all")
            );
        }
        Ok(staged)
    }
}
