//! Wraps a few instructions in a kernel, and runs it under many schedules.

use std::sync::Arc;

use tegula_runtime::Error;
use tegula_runtime::cuda::{self, Buffer, Card, Launch, TensorMap};
use tegula_sim::{Completion, FaultKind, Options, Simulator, ptxas};

const SHARED_BYTES: u32 = 32 << 10;

/// The last bytes of shared memory are the mbarrier `%bar`.
const PROLOGUE: &str = "
.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 memory[];
.visible .entry test(.param .align 64 .b8 arguments[192]) .maxntid 384, 1, 1 .minnctapersm 1
{
.reg .pred %p<4>, %first;
.reg .b16 %h<4>;
.reg .b32 %r<64>, %t, %shared, %bar, %slot;
.reg .b64 %d<4>, %in, %out, %mine, %map;
ld.param.v2.u64 {%in, %out}, [arguments];
mov.u64 %map, arguments; add.u64 %map, %map, 64; cvta.param.u64 %map, %map;
mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0;
mov.u32 %shared, memory; add.u32 %bar, %shared, 32760;
// A word for each thread, in shared memory and in the output.
mad.lo.u32 %slot, %t, 4, %shared; mad.wide.u32 %mine, %t, 4, %out;
";

pub(crate) const INITIALISE: &str = "@%first mbarrier.init.shared::cta.b64 [%bar], 1; \
    fence.mbarrier_init.release.cluster; bar.sync 0;";
pub(crate) const AWAIT: &str = "{ .reg .pred %done; again: mbarrier.try_wait.parity.shared::cta.b64 %done, [%bar], 0; @!%done bra again; }";

#[derive(Clone)]
pub(crate) struct Program {
    pub ptx: String,
    pub threads: u32,
    pub blocks: u32,
    pub input: Vec<u8>,
    pub output_bytes: usize,
    /// Its address is 0 for the input, or 1 for the output.
    pub map: Option<TensorMap>,
}

pub(crate) fn program(threads: u32, body: &str) -> Program {
    let ptx = format!("{PROLOGUE}{body}\n}}\n");
    let input = (0..1024_u32).flat_map(u32::to_le_bytes).collect();
    Program { ptx, threads, blocks: 1, input, output_bytes: 4 * threads as usize, map: None }
}

pub(crate) fn simulated(options: Options) -> Arc<Card> {
    Card::new(Arc::new(Simulator::new(options))).unwrap()
}

fn schedules() -> impl Iterator<Item = Arc<Card>> {
    let completions = [Completion::Early, Completion::Late, Completion::Seeded].into_iter().cycle();
    let options =
        |(seed, completion)| Options { seed, completion, step_limit: 1_000_000, ..Options::sm_90() };
    (0..9).zip(completions).map(options).map(simulated)
}

impl Program {
    pub(crate) fn run_on(&self, card: &Arc<Card>) -> Result<Vec<u8>, Error> {
        let function = card.functions(&self.ptx, [("test", SHARED_BYTES)].into_iter())?[0];
        let buffers =
            [Buffer::new(card, self.input.len() as u64)?, Buffer::new(card, self.output_bytes as u64)?];
        let addresses = buffers.each_ref().map(Buffer::address);
        let (mut parameter, mut output) = ([0; 192], vec![0; self.output_bytes]);
        parameter[..16].copy_from_slice(addresses.map(u64::to_le_bytes).as_flattened());
        buffers[1].zero()?;
        // SAFETY: the stream is the card's own, and a real card gets only programs that stay within the buffers.
        unsafe {
            let mut queue = card.queue(card.stream())?;
            if let Some(map) = self.map {
                let address = addresses[map.address as usize];
                parameter[64..].copy_from_slice(&queue.tensor_map(&TensorMap { address, ..map })?);
            }
            card.upload(&self.input, addresses[0])?;
            let (programs, threads) = (self.blocks, self.threads);
            queue.launch(&Launch {
                function,
                programs,
                threads,
                shared_bytes: SHARED_BYTES,
                parameter: &parameter,
            })?;
            card.download(addresses[1], &mut output)?;
        }
        Ok(output)
    }

    fn assemble(&self) {
        if ptxas::available() {
            ptxas::assemble(&self.ptx, "sm_90a").unwrap_or_else(|error| panic!("{error}\n{}", self.ptx));
        }
    }

    /// The output under every schedule, and from an H100 if there is one. Each comes with the device's name.
    pub(crate) fn outputs(&self) -> Vec<(String, Vec<u8>)> {
        self.assemble();
        let real = cuda::open(0).and_then(Card::new).ok().filter(|card| card.properties().capability == 90);
        let run = |card: Arc<Card>| {
            let name = card.properties().name.clone();
            let output = self.run_on(&card).unwrap_or_else(|error| panic!("{name}: {error}"));
            (name, output)
        };
        schedules().chain(real).map(run).collect()
    }

    #[track_caller]
    pub(crate) fn gives(&self, expected: impl Fn(u32) -> u32) {
        for (name, output) in self.outputs() {
            for (place, &word) in (0..).zip(output.as_chunks().0) {
                assert_eq!(
                    u32::from_le_bytes(word),
                    expected(place),
                    "{name}, word {place} of\n{}",
                    self.ptx
                );
            }
        }
    }

    /// Every schedule must find the fault, and its report must hold all the `phrases`.
    #[track_caller]
    pub(crate) fn fails(&self, kind: FaultKind, phrases: &[&str]) {
        self.assemble();
        for card in schedules() {
            let report = self.run_on(&card).expect_err("there is a fault").to_string();
            let is_complete = phrases.iter().all(|phrase| report.contains(phrase));
            assert!(report.contains(&format!("{kind:?}: ")) && is_complete, "{report}");
        }
    }
}

/// A dense tensor of 16-bit elements: the input, or else the output.
pub(crate) fn dense_map(
    is_output: bool,
    extents: &[u64],
    box_extents: &[u32],
    swizzle_bytes: u32,
) -> TensorMap {
    TensorMap {
        address: is_output.into(),
        element_bytes: 2,
        rank: extents.len() as u32,
        extents: std::array::from_fn(|place| extents.get(place).copied().unwrap_or(1)),
        strides: std::array::from_fn(|place| 2 * extents.iter().take(place + 1).product::<u64>()),
        box_extents: std::array::from_fn(|place| box_extents.get(place).copied().unwrap_or(1)),
        steps: [1; 5],
        swizzle_bytes,
    }
}

/// Copies the first `bytes` at the global address in the register `global` to or from shared memory.
pub(crate) fn copy_words(global: &str, bytes: usize, inwards: bool) -> String {
    let step = match inwards {
        true => "ld.global.b32 %word, [%far]; st.shared.b32 [%near], %word;",
        false => "ld.shared.b32 %word, [%near]; st.global.b32 [%far], %word;",
    };
    format!(
        "{{ .reg .pred %over; .reg .b32 %at, %step, %word, %near; .reg .b64 %far;
        mov.u32 %at, %t; mov.u32 %step, %ntid.x;
        next: setp.ge.u32 %over, %at, {}; @%over bra end;
        mad.wide.u32 %far, %at, 4, {global}; mad.lo.u32 %near, %at, 4, %shared; {step}
        add.u32 %at, %at, %step; bra next; end: }}",
        bytes / 4
    )
}
