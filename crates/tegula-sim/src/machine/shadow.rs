//! Remembers the last write and two reads of each piece of memory, to find accesses that nothing orders.
//!
//! A page starts with one cell for 16 bytes, and splits its cells when a narrower access comes.

use super::order::{Agent, Knowledge, Order, Stamp};

const PAGE: usize = 512;

/// No access crosses a multiple of this many bytes.
pub(crate) const CHUNK: usize = 16;

/// What a read demands beyond coming after the last write.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demands {
    /// That there was a write.
    pub written: bool,
    /// That a thread's write has passed a proxy fence.
    pub fenced: bool,
    /// That there was no write in this launch, as `ld.global.nc` assumes.
    pub unwritten: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Conflict {
    ReadAfterWrite(Stamp),
    WriteAfterWrite(Stamp),
    WriteAfterRead(Stamp),
    NeverWritten,
    Unfenced(Stamp),
    NotReadOnly(Stamp),
}

/// An access about to be made.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub stamp: Stamp,
    /// The thread whose own earlier accesses come first, unless a whole warp acts.
    thread: Option<Agent>,
    knowledge: &'a Knowledge,
    block_start: u32,
    threads: usize,
}

impl<'a> Access<'a> {
    #[inline(always)]
    pub(crate) fn by_warp(order: &'a Order, warp: usize, stamp: Stamp) -> Self {
        let (block_start, threads) = (order.block_start, order.threads());
        Self { stamp, thread: None, knowledge: &order.warps[warp], block_start, threads }
    }

    #[inline(always)]
    pub(crate) fn by_thread(order: &'a Order, thread: usize, pc: usize) -> Self {
        Self { thread: Some(thread), ..Self::by_warp(order, thread / 32, Stamp::new(thread, order.now, pc)) }
    }

    /// The same access, started by the thread and carried out by `agent`.
    #[inline(always)]
    pub(crate) fn through(self, agent: Agent, time: u32) -> Self {
        Self { stamp: Stamp::new(agent, time, self.stamp.pc()), ..self }
    }

    #[inline(always)]
    pub(crate) fn follows(&self, earlier: Stamp) -> bool {
        let own = Some(earlier.agent()) == self.thread && earlier.time != Stamp::PENDING;
        !earlier.exists()
            || (earlier.time >= self.block_start && (own || self.knowledge.done.covers(earlier)))
    }

    fn is_finished_store_of_block(&self, write: Stamp) -> bool {
        write.agent() < self.threads && (self.block_start..Stamp::PENDING).contains(&write.time)
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Stamp,
    reads: [Stamp; 2],
}

impl Cell {
    /// Of more than two unordered reads this keeps the first and the last, from different warps if it can.
    #[inline(always)]
    fn remember_read(&mut self, access: &Access) {
        let stamp = access.stamp;
        for read in &mut self.reads {
            if access.follows(*read) {
                *read = stamp;
                return;
            } else if read.time < access.block_start {
                // Another block's read already conflicts with every write.
                return;
            } else if read.agent() == stamp.agent() {
                *read = if read.time > stamp.time { *read } else { stamp };
                return;
            }
        }
        let warp = |read: Stamp| read.agent() / 32;
        if warp(stamp) != warp(self.reads[0]) || stamp.agent() >= access.threads {
            self.reads[1] = stamp;
        }
    }
}

#[derive(Clone, Default)]
struct Page {
    /// Each cell covers `1 << shift` bytes.
    shift: u32,
    cells: Vec<Cell>,
}

impl Page {
    #[cold]
    fn split(&mut self, shift: u32) {
        if self.cells.is_empty() {
            self.cells.resize(PAGE >> shift, Cell::default());
        } else {
            self.cells = (0..PAGE >> shift).map(|cell| self.cells[cell << shift >> self.shift]).collect();
        }
        self.shift = shift;
    }
}

#[derive(Default)]
pub(crate) struct Shadow {
    pages: Vec<Page>,
}

impl Shadow {
    /// Forgets every access, and keeps the room.
    pub(crate) fn clear(&mut self) {
        self.pages.iter_mut().for_each(|page| page.cells.clear());
    }

    #[inline(always)]
    fn cells(&mut self, offset: usize, length: usize) -> &mut [Cell] {
        if self.pages.len() <= offset / PAGE {
            self.pages.resize(offset / PAGE + 1, Page::default());
        }
        let page = &mut self.pages[offset / PAGE];
        let shift = (offset | length | CHUNK).trailing_zeros();
        if page.cells.is_empty() || shift < page.shift {
            page.split(shift);
        }
        &mut page.cells[(offset % PAGE) >> page.shift..][..length >> page.shift]
    }

    #[inline(always)]
    pub(crate) fn read(
        &mut self,
        offset: usize,
        length: usize,
        access: &Access,
        demands: Demands,
    ) -> Result<(), Conflict> {
        for cell in self.cells(offset, length) {
            let write = cell.write;
            if !write.exists() {
                if demands.written {
                    return Err(Conflict::NeverWritten);
                }
            } else if !access.follows(write) {
                return Err(Conflict::ReadAfterWrite(write));
            } else if demands.unwritten {
                return Err(Conflict::NotReadOnly(write));
            } else if demands.fenced
                && write.agent() < access.threads
                && !access.knowledge.fenced.covers(write)
            {
                return Err(Conflict::Unfenced(write));
            }
            cell.remember_read(access);
        }
        Ok(())
    }

    /// Threads of one block may store the same bytes to one place: that is a write which is `unchanged`.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        offset: usize,
        length: usize,
        access: &Access,
        unchanged: bool,
    ) -> Result<(), Conflict> {
        for cell in self.cells(offset, length) {
            if !(access.follows(cell.write) || (unchanged && access.is_finished_store_of_block(cell.write))) {
                return Err(Conflict::WriteAfterWrite(cell.write));
            }
            if let Some(&read) = cell.reads.iter().find(|&&read| !access.follows(read)) {
                return Err(Conflict::WriteAfterRead(read));
            }
            *cell = Cell { write: access.stamp, reads: Default::default() };
        }
        Ok(())
    }

    /// Gives a pending write the stamp of its completion.
    pub(crate) fn complete(&mut self, offset: usize, length: usize, stamp: Stamp) {
        self.cells(offset, length).iter_mut().for_each(|cell| cell.write = stamp);
    }

    pub(crate) fn last_write(&mut self, offset: usize, length: usize) -> Stamp {
        self.cells(offset, length)[0].write
    }
}
