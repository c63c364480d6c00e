//! A bundle's code for NVIDIA's cards, and the steps that queue it.

use std::ops::RangeInclusive;

use tegula_bundle::{self as bundle, Action, Entry, Grid, Manifest, Step, Values};
use tegula_runtime::cuda::{Function, Launch, Queue, TensorMap};

use super::{Reused, unsuitable};
use crate::backend::Call;
use crate::backend::cuda::Gpu;
use crate::chain::Chain;
use crate::{Error, Result};

pub(super) struct Code {
    texts: Vec<String>,
    capabilities: RangeInclusive<u32>,
    loaded: Chain<Loaded>,
}

/// One variant, on one card.
pub(super) struct Loaded {
    /// The id of the [`Gpu`] that keeps the functions loaded.
    gpu: u64,
    variant: usize,
    /// One for each entry.
    functions: Vec<Function>,
}

impl Code {
    pub(super) fn new(code: Vec<Vec<u8>>, capabilities: RangeInclusive<u32>) -> Result<Self> {
        let texts = code.into_iter().map(String::from_utf8).collect::<Result<_, _>>();
        let texts = texts.map_err(|_| Error::argument("the bundle is unusable: its PTX is not text"))?;
        Ok(Self { texts, capabilities, loaded: Chain::new() })
    }

    #[inline]
    pub(super) fn variant(&self, manifest: &Manifest, variant: usize, gpu: &Gpu) -> Result<&Loaded> {
        let suits = |loaded: &Loaded| loaded.gpu == gpu.id() && loaded.variant == variant;
        match self.loaded.iter().find(|loaded| suits(loaded)) {
            Some(loaded) => Ok(loaded),
            None => Ok(self.loaded.push_unless(self.load(manifest, variant, gpu)?, suits)),
        }
    }

    #[cold]
    fn load(&self, manifest: &Manifest, variant: usize, gpu: &Gpu) -> Result<Loaded> {
        let (name, card) = (gpu.name(), gpu.card().properties());
        if !self.capabilities.contains(&card.capability) {
            return Err(unsuitable(manifest, &format!("{name} is sm_{}", card.capability)));
        }
        // Every variant counts, so that a card is not refused only once some rare arguments turn up.
        let all_entries = (0..manifest.variants.len()).flat_map(|variant| action(manifest, variant).0);
        let (needed, room) =
            (all_entries.map(|entry| entry.shared_bytes).max(), card.shared_bytes_per_program);
        if let Some(needed) = needed.filter(|&needed| needed > room) {
            let reason = format!(
                "needs {needed} bytes of shared memory, but {name} (sm_{}) has {room}",
                card.capability
            );
            return Err(unsuitable(manifest, &reason));
        }
        let entries =
            action(manifest, variant).0.iter().map(|entry| (entry.name.as_str(), entry.shared_bytes));
        let functions = gpu.card().functions(&self.texts[manifest.variants[variant].code], entries)?;
        Ok(Loaded { gpu: gpu.id(), variant, functions })
    }
}

fn action(manifest: &Manifest, variant: usize) -> (&[Entry], &[Step]) {
    match &manifest.variants[variant].action {
        Action::Queue { entries, steps } => (entries, steps),
        Action::Call { .. } => (&[], &[]),
    }
}

impl Loaded {
    /// # Safety
    ///
    /// `reused` must hold the values with which the variant's guard admitted `call`. The queue and the tensors must be
    /// this card's, and their elements stay allocated until the work has run.
    pub(super) unsafe fn launch(
        &self,
        manifest: &Manifest,
        call: Call<'_>,
        reused: &mut Reused,
        queue: &mut Queue<'_>,
    ) -> Result<()> {
        let (Reused { values, parameter, .. }, (entries, steps)) = (reused, action(manifest, self.variant));
        Runner { call, entries, functions: &self.functions, parameter, queue }.run(steps, values)
    }
}

/// Takes the steps of one launch. Only [`Loaded::launch`] makes one.
struct Runner<'a, 'queue> {
    call: Call<'a>,
    entries: &'a [Entry],
    functions: &'a [Function],
    parameter: &'a mut Vec<u8>,
    queue: &'a mut Queue<'queue>,
}

impl Runner<'_, '_> {
    fn run(&mut self, steps: &[Step], values: &mut Values) -> Result<()> {
        for step in steps {
            match *step {
                Step::Workspace { bytes, zeroed } => {
                    let address = match values.bits(bytes) {
                        0 => 0,
                        bytes => self.queue.workspace(bytes, values.bits(zeroed))?,
                    };
                    values.push(address.cast_signed());
                }
                Step::Repeat { count, ref steps } => {
                    for number in 0..values.bits(count).cast_signed() {
                        values.scoped(|values| {
                            values.push(number);
                            self.run(steps, values)
                        })?;
                    }
                }
                Step::If { condition, ref then, ref otherwise } => {
                    let arm = if values.bits(condition) != 0 { then } else { otherwise };
                    values.scoped(|values| self.run(arm, values))?;
                }
                Step::Grid(ref grid) if values.bits(grid.programs) > 0 => self.start(grid, values)?,
                _ => values.compute(step, self.call.arguments, self.call.extents),
            }
        }
        Ok(())
    }

    fn start(&mut self, grid: &Grid, values: &Values) -> Result<()> {
        self.parameter.clear();
        for map in &grid.maps {
            self.parameter.extend(self.queue.tensor_map(&fill(map, values))?);
        }
        self.parameter.extend(grid.fields.iter().flat_map(|&field| values.bits(field).to_le_bytes()));
        let Entry { threads, shared_bytes, .. } = self.entries[grid.entry];
        let (function, programs) = (self.functions[grid.entry], values.bits(grid.programs) as u32);
        // SAFETY: whoever loaded the bundle vouches that the function takes this parameter, and touches only the
        // workspace and the arguments' elements, for which the caller of `Loaded::launch` vouches.
        Ok(unsafe {
            self.queue.launch(&Launch {
                function,
                programs,
                threads,
                shared_bytes,
                parameter: self.parameter,
            })
        }?)
    }
}

fn fill(map: &bundle::TensorMap, values: &Values) -> TensorMap {
    let (mut extents, mut strides, mut box_extents, mut steps) = ([0; 5], [0; 5], [0; 5], [1; 5]);
    for (number, dimension) in map.dimensions.iter().enumerate() {
        extents[number] = values.bits(dimension.length);
        strides[number] = values.bits(dimension.stride);
        (box_extents[number], steps[number]) = (dimension.window, dimension.step);
    }
    let [_, strides @ ..] = strides;
    let bundle::TensorMap { element_bytes, swizzle_bytes, .. } = *map;
    let (address, rank) = (values.bits(map.address), map.dimensions.len() as u32);
    TensorMap { address, element_bytes, rank, extents, strides, box_extents, steps, swizzle_bytes }
}
