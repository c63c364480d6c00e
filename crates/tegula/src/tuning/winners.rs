//! The tuned plans that launches follow.
//!
//! Loaded records join a list for the whole process. Each kernel picks its own entries out of the new ones when it is next
//! launched. Both lists only grow, so a launch takes no lock, and a warm one neither hashes nor allocates.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use tegula_ir::Argument;

use super::entry::{Entry, Subject};
use super::form::Form;
use super::notices::notify;
use super::steering::Tuned;
use super::{Pins, Steering};
use crate::backend::Call;
use crate::chain::Chain;
use crate::kernel::Traced;
use crate::{Device, Kernel, Role};

/// The source of a plan that comes from no record.
const TUNING: &str = "tuning";

static LOADED: Chain<Vec<Adopted>> = Chain::new();
/// No more than the length of [`LOADED`].
static LOADED_COUNT: AtomicUsize = AtomicUsize::new(0);

struct Adopted {
    subject: Subject,
    steering: Arc<Steering>,
}

/// What decides one kernel's plans, besides the compiler.
#[derive(Default)]
pub(crate) struct Winners {
    pinned: Option<Arc<Steering>>,
    /// They tell apart the kernels of one function.
    constants: OnceLock<BTreeMap<String, String>>,
    list: Chain<Winner>,
    /// How many of the loaded records have been looked through.
    seen: AtomicUsize,
}

struct Winner {
    /// The model of device that it was tuned on.
    model: String,
    /// Whether the user has been told that a launch was on another.
    was_passed_over: AtomicBool,
    /// For each parameter that is a tensor.
    forms: Vec<Option<Form>>,
    steering: Arc<Steering>,
}

/// Gives a kernel that has just been traced the names and values of its constants, which tuning records go by.
pub fn note_constants(kernel: Kernel, constants: impl IntoIterator<Item = (String, String)>) -> Kernel {
    if let Ok(traced) = kernel.traced() {
        traced.winners.constants.get_or_init(|| constants.into_iter().collect());
    }
    kernel
}

/// Makes every kernel follow those of `entries` that are about it.
pub(super) fn adopt_everywhere(entries: Vec<Entry>, source: &str) {
    let adopted = entries.into_iter().map(|entry| Adopted::of(entry, source));
    LOADED.push(adopted.collect());
    LOADED_COUNT.fetch_add(1, AcqRel);
}

impl Adopted {
    fn of(Entry { subject, plan }: Entry, source: &str) -> Self {
        let mut pins = subject.pinned.clone();
        pins.0.extend(plan.0);
        let tuned = Tuned::new(source.to_owned(), subject.pinned.clone());
        Self { subject, steering: Arc::new(Steering::new(pins, Some(tuned))) }
    }
}

impl Winners {
    /// Those of a kernel that differs from this one in its pins.
    pub(crate) fn with_pins(&self, change: impl FnOnce(&mut tegula_compiler::Pins)) -> Self {
        let mut pins = self.pinned();
        change(&mut pins.0);
        let pinned = (!pins.is_empty()).then(|| Arc::new(Steering::new(pins, None)));
        Self { pinned, constants: self.constants.clone(), ..Self::default() }
    }

    pub(super) fn pinned(&self) -> Pins {
        self.pinned.as_ref().map_or_else(Pins::new, |steering| steering.pins.clone())
    }

    /// Makes the kernel deaf to records.
    pub(super) fn ignore_records(&self) {
        self.seen.fetch_max(usize::MAX, AcqRel);
    }
}

impl Traced {
    /// The latest plan that was tuned for these arguments, or else the kernel's own pins.
    #[inline]
    pub(crate) fn steering(&self, device: &Device, arguments: &[Argument<'_>]) -> Option<&Arc<Steering>> {
        if self.winners.seen.load(Acquire) < LOADED_COUNT.load(Acquire) {
            self.catch_up();
        }
        let suitable = || self.winners.list.iter().filter(|winner| winner.suits(arguments));
        let own = suitable().filter(|winner| winner.model == device.backend().model());
        let latest = own.map(|winner| &winner.steering).max_by_key(|steering| steering.number);
        if latest.is_none() {
            suitable().for_each(|winner| winner.pass_over(&self.ir.name, device));
        }
        latest.or(self.winners.pinned.as_ref())
    }

    pub(super) fn adopt(&self, entry: Entry) {
        self.take_up(&Adopted::of(entry, TUNING));
    }

    pub(super) fn subject(&self, device: &Device, call: Call<'_>) -> Subject {
        let tensors =
            self.parameters.iter().zip(call.arguments).filter_map(|(parameter, argument)| match argument {
                Argument::Tensor(tensor) => Some((parameter.name().to_owned(), Form::of(tensor))),
                Argument::Scalar(_) => None,
            });
        Subject {
            kernel: self.ir.name.clone(),
            device: device.backend().model().to_owned(),
            constants: self.winners.constants.get().cloned().unwrap_or_default(),
            pinned: self.winners.pinned(),
            tensors: tensors.collect(),
        }
    }

    /// Threads that do this together may take an entry up twice, which does no harm.
    #[cold]
    fn catch_up(&self) {
        for (number, record) in LOADED.iter().enumerate().skip(self.winners.seen.load(Acquire)) {
            let named = record.iter().filter(|adopted| adopted.subject.kernel == self.ir.name);
            named.for_each(|adopted| self.take_up(adopted));
            self.winners.seen.fetch_max(number + 1, AcqRel);
        }
    }

    fn take_up(&self, Adopted { subject, steering }: &Adopted) {
        let form = |parameter: &crate::Parameter| match parameter.role() {
            Role::Scalar => Some(None),
            _ => subject
                .tensors
                .get(parameter.name())
                .filter(|form| form.dtype == parameter.dtype().to_string())
                .map(Some),
        };
        let Some(forms) = self.parameters.iter().map(form).collect::<Option<Vec<Option<&Form>>>>() else {
            return;
        };
        let is_ours = forms.iter().flatten().count() == subject.tensors.len()
            && subject.pinned == self.winners.pinned()
            && subject.constants.iter().eq(self.winners.constants.get().into_iter().flatten());
        if is_ours {
            let forms = forms.into_iter().map(Option::<&Form>::cloned).collect();
            let (model, was_passed_over) = (subject.device.clone(), AtomicBool::new(false));
            self.winners.list.push(Winner { model, was_passed_over, forms, steering: Arc::clone(steering) });
        }
    }
}

impl Winner {
    #[inline]
    fn suits(&self, arguments: &[Argument<'_>]) -> bool {
        self.forms.iter().zip(arguments).all(|pair| match pair {
            (Some(form), Argument::Tensor(tensor)) => form.suits(tensor),
            _ => true,
        })
    }

    /// Nobody expects a plan that this process tuned on one device to hold on another, so that needs no notice.
    #[cold]
    fn pass_over(&self, kernel: &str, device: &Device) {
        let Some(Tuned { source, .. }) = self.steering.tuned.as_ref().filter(|tuned| tuned.source != TUNING)
        else {
            return;
        };
        if !self.was_passed_over.load(Relaxed) && !self.was_passed_over.swap(true, Relaxed) {
            let (theirs, ours) = (&self.model, device.backend().model());
            notify(&format!(
                "skipping the plan from {source}: `{kernel}` was tuned on `{theirs}`, and this is `{ours}`"
            ));
        }
    }
}
