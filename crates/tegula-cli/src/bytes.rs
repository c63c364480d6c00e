//! Read-only memory: a mapped file, or a buffer of our own.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::rc::Rc;

use indicatif::HumanBytes;
use memmap2::{Mmap, MmapMut};

use crate::error::{Result, error};

/// A part of a shared buffer. A clone copies nothing.
#[derive(Clone)]
pub(crate) struct Bytes {
    owner: Rc<dyn AsRef<[u8]>>,
    range: Range<usize>,
}

impl Bytes {
    pub(crate) fn new(owner: impl AsRef<[u8]> + 'static) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Rc::new(owner) }
    }

    pub(crate) fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the mapping is only read, and this program replaces files instead of changing them. That
        // no other program changes an input during a run is a documented condition of the command.
        unsafe { Mmap::map(file) }.map(Self::new)
    }

    /// `length` bytes on pages of their own, which start as zeros and are then written by `fill`.
    pub(crate) fn build(length: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        let mut buffer = MmapMut::map_anon(length)
            .map_err(|_| error!("there is not enough memory for {}", HumanBytes(length as u64)))?;
        fill(&mut buffer)?;
        Ok(Self::new(buffer))
    }

    /// The `length` bytes from `start`, if there are as many.
    pub(crate) fn part(&self, start: usize, length: usize) -> Option<Self> {
        let end = start.checked_add(length).filter(|&end| end <= self.len())?;
        let range = self.range.start + start..self.range.start + end;
        Some(Self { owner: Rc::clone(&self.owner), range })
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}
