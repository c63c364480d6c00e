//! A bundle's code for the CPU.

use tegula_bundle::{Action, Manifest};
use tegula_runtime::Entry;
use tegula_runtime::host::Cpu;
use tegula_runtime::loader::Module;

use super::{Reused, unsuitable};
use crate::{Error, Result};

pub(super) struct Code {
    /// One for each variant.
    entries: Vec<Entry>,
    /// They keep the entries mapped.
    _modules: Vec<Module>,
}

pub(super) fn check_processor(manifest: &Manifest, architecture: &str, features: &[String]) -> Result<()> {
    let host = Cpu::host();
    if host.architecture.name() != architecture {
        return Err(unsuitable(
            manifest,
            &format!("this processor is {}, not {architecture}", host.architecture),
        ));
    }
    let is_missing = |needed: &&str| host.features.iter().all(|feature| feature.name() != *needed);
    match Vec::from_iter(features.iter().map(String::as_str).filter(is_missing)) {
        missing if missing.is_empty() => Ok(()),
        missing => Err(unsuitable(manifest, &format!("this processor lacks {}", missing.join(", ")))),
    }
}

impl Code {
    pub(super) fn load(manifest: &Manifest, objects: &[Vec<u8>]) -> Result<Self> {
        let refuse =
            |cause: tegula_runtime::Error| Error::argument(format!("the bundle is unusable: {cause}"));
        let modules: Vec<_> =
            objects.iter().map(|object| Module::load(object).map_err(refuse)).collect::<Result<_>>()?;
        let entries = manifest.variants.iter().filter_map(|variant| match &variant.action {
            Action::Call { symbol, .. } => Some(modules[variant.code].entry(symbol).map_err(refuse)),
            Action::Queue { .. } => None,
        });
        Ok(Self { entries: entries.collect::<Result<_>>()?, _modules: modules })
    }

    /// # Safety
    ///
    /// `reused` must hold the values with which the variant's guard admitted some arguments. Their memory must be as
    /// [`Compiled::launch`](crate::backend::Compiled::launch) needs it.
    #[inline]
    pub(super) unsafe fn launch(
        &self,
        manifest: &Manifest,
        variant: usize,
        reused: &mut Reused,
    ) -> Result<()> {
        let Reused { values, words, .. } = reused;
        words.clear();
        if let Action::Call { words: wanted, .. } = &manifest.variants[variant].action {
            words.extend(wanted.iter().map(|&value| values.bits(value)));
        }
        // SAFETY: whoever loaded the bundle vouches that this is an entry for these words, and `self` keeps it mapped.
        Ok(unsafe { tegula_runtime::launch(self.entries[variant], words) }?)
    }
}
