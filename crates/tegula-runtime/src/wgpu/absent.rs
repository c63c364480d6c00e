//! The interface of a build without wgpu. None of its types has a value.

use std::sync::Arc;
use std::time::Duration;

use super::{Language, Launch, Properties, Request};
use crate::Error;

pub enum Adapter {}
pub enum Module {}
pub struct Queue<'a>(&'a Adapter);

fn missing() -> Error {
    Error::Card("this build has no wgpu: turn on the `wgpu` feature of the `tegula` crate".to_owned())
}

pub fn translate(_wgsl: &str, _language: Language) -> Result<String, Error> {
    Err(missing())
}

impl Adapter {
    pub fn open(_request: Request) -> Result<Self, Error> {
        Err(missing())
    }

    pub fn properties(&self) -> &Properties {
        match *self {}
    }

    pub fn allocate(&self, _bytes: u64) -> Result<u64, Error> {
        match *self {}
    }

    pub fn free(&self, _address: u64) {
        match *self {}
    }

    pub fn upload(&self, _bytes: &[u8], _address: u64) -> Result<(), Error> {
        match *self {}
    }

    pub fn download(&self, _address: u64, _bytes: &mut [u8]) -> Result<(), Error> {
        match *self {}
    }

    pub fn synchronize(&self) -> Result<(), Error> {
        match *self {}
    }

    pub fn time<E>(&self, _work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        match *self {}
    }

    pub fn queue(&self) -> Result<Queue<'_>, Error> {
        match *self {}
    }

    pub fn submissions(&self) -> u64 {
        match *self {}
    }

    pub fn lose(&self) {
        match *self {}
    }

    /// # Safety
    ///
    /// It cannot be called.
    pub unsafe fn compile(&self, _wgsl: &str, _entries: &[(&str, usize)]) -> Result<Arc<Module>, Error> {
        match *self {}
    }
}

impl Queue<'_> {
    pub fn workspace(&mut self, _bytes: u64, _zeroed: u64) -> Result<u64, Error> {
        match *self.0 {}
    }

    pub fn zero(&mut self, _address: u64, _bytes: u64) -> Result<(), Error> {
        match *self.0 {}
    }

    pub fn launch(&mut self, _launch: &Launch<'_>) -> Result<(), Error> {
        match *self.0 {}
    }
}
