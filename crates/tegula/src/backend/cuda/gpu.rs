//! A card, and what the compiler is told of it.

use std::ffi::OsStr;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tegula_compiler::Choices;
use tegula_compiler::gpu::{Dialect, Target};
use tegula_runtime::Error;
use tegula_runtime::cuda::{self, Card, Driver, Queue, Stream};

const ARCHITECTURE_SETTING: &str = "TEGULA_CUDA_ARCH";
/// The code for these runs on every later card. That for sm_90 does not.
const PORTABLE_CAPABILITIES: [u32; 3] = [80, 86, 89];

pub(crate) struct Gpu {
    /// No other has had it, even one that is gone.
    id: u64,
    index: usize,
    name: String,
    model: String,
    card: Arc<Card>,
    target: Target,
    /// Of random plans.
    seed: Option<u64>,
}

impl Gpu {
    /// How many cards might be [opened](Self::open).
    pub(crate) fn count() -> usize {
        cuda::count().unwrap_or(0)
    }

    /// The same one each time.
    pub(crate) fn open(index: usize) -> Result<Arc<Self>, Error> {
        /// A bad setting is kept too, so that a card is only ever opened once.
        type Opened = Result<Arc<Gpu>, Error>;
        static OPENED: Mutex<Vec<(usize, Opened)>> = Mutex::new(Vec::new());
        // This fails in a forked child, which may have inherited the lock held.
        cuda::count()?;
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, gpu)) = opened.iter().find(|(other, _)| *other == index) {
            return gpu.clone();
        }
        let card = Card::new(cuda::open(index)?)?;
        let setting = std::env::var_os(ARCHITECTURE_SETTING).filter(|value| !value.is_empty());
        let target = match setting {
            Some(setting) => older(target_of(&card), &setting),
            None => Ok(target_of(&card)),
        };
        let gpu = target.map(|target| Self::new(index, card, target, None));
        opened.push((index, gpu.clone()));
        gpu
    }

    pub(crate) fn with_driver(driver: Arc<dyn Driver>, seed: Option<u64>) -> Result<Arc<Self>, Error> {
        let card = Card::new(driver)?;
        let target = target_of(&card);
        Ok(Self::new(0, card, target, seed))
    }

    fn new(index: usize, card: Arc<Card>, target: Target, seed: Option<u64>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let model = format!("{}, sm_{}", card.properties().name, card.properties().capability);
        Arc::new(Self { id, index, name: format!("cuda:{index}"), model, card, target, seed })
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn index(&self) -> usize {
        self.index
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn model(&self) -> &str {
        &self.model
    }

    pub(crate) fn card(&self) -> &Arc<Card> {
        &self.card
    }

    pub(super) fn target(&self) -> &Target {
        &self.target
    }

    pub(super) fn choices(&self) -> Choices {
        self.seed.map_or_else(Choices::best, Choices::random)
    }

    /// # Safety
    ///
    /// As for [`Card::queue`].
    #[inline]
    pub(crate) unsafe fn queue(&self, stream: Stream) -> Result<Queue<'_>, Error> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.card.queue(stream) }
    }

    pub(crate) fn description(&self) -> String {
        let cuda::Properties { name, capability, multiprocessors, memory_bytes, .. } = self.card.properties();
        let planned = match self.target.capability() {
            Some(other) if other != *capability => format!(" (planned as sm_{other})"),
            _ => String::new(),
        };
        let gibibytes = *memory_bytes as f64 / f64::from(1 << 30);
        format!("{name}, sm_{capability}{planned}, {multiprocessors} multiprocessors, {gibibytes:.0} GiB")
    }
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Gpu {}

impl Hash for Gpu {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

fn target_of(card: &Card) -> Target {
    let properties = card.properties();
    Target {
        dialect: Dialect::Ptx { capability: properties.capability },
        multiprocessors: properties.multiprocessors,
        shared_bytes: properties.shared_bytes_per_program,
        l2_bytes: properties.l2_bytes,
    }
}

/// The card `own`, with no more instructions or shared memory than the architecture that `setting` names.
fn older(own: Target, setting: &OsStr) -> Result<Target, Error> {
    let latest = own.capability().unwrap_or_default();
    let earlier = PORTABLE_CAPABILITIES.into_iter().filter(|&capability| capability < latest);
    let offered: Vec<u32> = earlier.chain([latest]).collect();
    let value = setting.to_string_lossy().into_owned();
    match value.strip_prefix("sm_").unwrap_or(&value).parse() {
        Ok(capability) if capability == latest => Ok(own),
        Ok(capability) if offered.contains(&capability) => {
            let shared_bytes = own.shared_bytes.min(Target::typical(capability).shared_bytes);
            Ok(Target { dialect: Dialect::Ptx { capability }, shared_bytes, ..own })
        }
        _ => {
            let expected = format!("one of {offered:?} on this card");
            Err(Error::Setting { name: ARCHITECTURE_SETTING, expected, value })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_chooses_only_architectures_that_the_card_runs() {
        let chosen = |own, setting: &str| older(Target::typical(own), setting.as_ref());
        let ampere = Target {
            dialect: Dialect::Ptx { capability: 80 },
            shared_bytes: 163 << 10,
            ..Target::typical(90)
        };
        assert_eq!(chosen(90, "80"), Ok(ampere.clone()));
        assert_eq!(chosen(90, "sm_80"), Ok(ampere));
        assert_eq!(chosen(90, "90"), Ok(Target::typical(90)));
        assert_eq!(chosen(89, "80").unwrap().shared_bytes, 99 << 10);
        for (own, setting) in [(80, "90"), (80, "89"), (120, "90"), (90, "75"), (90, "ampere")] {
            let message = chosen(own, setting).unwrap_err().to_string();
            assert!(message.starts_with("TEGULA_CUDA_ARCH must be one of [80"), "{message}");
        }
    }
}
