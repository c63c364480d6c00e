//! Streams, workspaces and graphs, with a kernel written by hand.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tegula_runtime::Error;
use tegula_runtime::cuda::{
    Address, Buffer, Card, Driver, Function, Launch, Queue, Replayable, Stream, TensorMap,
};

use super::{Mock, in_new_process, real_driver};

/// After `delay` microseconds or more, `*target = *source + addend`.
pub(super) const STEP_PTX: &str = "
.version 7.0
.target sm_80
.address_size 64
.visible .entry step(.param .align 64 .b8 words[32])
{
    .reg .b64 %source, %target, %addend, %delay, %now, %end, %word;
    .reg .pred %early;
    ld.param.u64 %source, [words];
    ld.param.u64 %target, [words + 8];
    ld.param.u64 %addend, [words + 16];
    ld.param.u64 %delay, [words + 24];
    mov.u64 %now, %clock64;
    mad.lo.u64 %end, %delay, 3000, %now;
WAIT:
    mov.u64 %now, %clock64;
    setp.lt.u64 %early, %now, %end;
    @%early bra WAIT;
    ld.volatile.global.u64 %word, [%source];
    add.u64 %word, %word, %addend;
    st.global.u64 [%target], %word;
    ret;
}";

/// More than a function may have without asking.
const SHARED_BYTES: u32 = 64 << 10;
const SLOW: u64 = 20_000;
/// Too large to be kept for a stream.
const LARGE: u64 = 17 << 20;

struct Rig {
    driver: Arc<dyn Driver>,
    card: Arc<Card>,
    step: Function,
}

fn rigs() -> impl Iterator<Item = Rig> {
    [Mock::new() as Arc<dyn Driver>].into_iter().chain(real_driver()).map(Rig::new)
}

impl Rig {
    fn new(driver: Arc<dyn Driver>) -> Self {
        let card = Card::new(driver.clone()).unwrap();
        let step = card.functions(STEP_PTX, [("step", SHARED_BYTES)].into_iter()).unwrap()[0];
        Self { driver, card, step }
    }

    fn word(&self, value: u64) -> Buffer {
        let word = Buffer::new(&self.card, 8).unwrap();
        // SAFETY: the buffer has 8 bytes.
        unsafe { self.card.upload(&value.to_ne_bytes(), word.address()) }.unwrap();
        word
    }

    /// Reads once `stream` has done its work.
    fn read(&self, stream: Stream, word: &Buffer) -> u64 {
        let mut bytes = [0; 8];
        // SAFETY: streams live as long as the driver, and the buffer has 8 bytes.
        unsafe {
            self.card.order(stream, self.card.stream()).unwrap();
            self.card.download(word.address(), &mut bytes).unwrap();
        }
        u64::from_ne_bytes(bytes)
    }

    fn queue(&self, stream: Stream) -> Queue<'_> {
        // SAFETY: streams live as long as the driver.
        unsafe { self.card.queue(stream) }.unwrap()
    }

    fn step(&self, queue: &mut Queue<'_>, source: Address, target: Address, addend: u64, delay: u64) {
        let words = [source, target, addend, delay].map(u64::to_ne_bytes);
        let (function, parameter) = (self.step, words.as_flattened());
        let launch = Launch { function, programs: 1, threads: 1, shared_bytes: SHARED_BYTES, parameter };
        // SAFETY: each test keeps its words until it has read the result, or expects the failure.
        unsafe { queue.launch(&launch) }.unwrap();
    }

    /// Adds 2 to a word, by way of a workspace in which it waits.
    fn add_two(&self, queue: &mut Queue<'_>, word: &Buffer, bytes: u64) {
        let place = queue.workspace(bytes, 0).unwrap() + bytes - 8;
        self.step(queue, word.address(), place, 1, 0);
        thread::yield_now();
        self.step(queue, place, word.address(), 1, 20);
    }
}

#[test]
fn threads_and_streams_never_share_a_workspace() {
    for rig in rigs() {
        // Two threads on each of the card's stream, the legacy one and another; then more than keep a workspace.
        let shared = [rig.card.stream(), Stream(0), rig.driver.create_stream().unwrap()];
        let others = Vec::from_iter((0..36).map(|_| rig.driver.create_stream().unwrap()));
        thread::scope(|scope| {
            for (number, &stream) in shared.iter().chain(&shared).chain(&others).enumerate() {
                let (rig, start) = (&rig, 1000 * number as u64);
                scope.spawn(move || {
                    let word = rig.word(start);
                    for round in 0..20 {
                        let bytes = if number < 3 && round == 9 { LARGE } else { 8 << (round % 15) };
                        rig.add_two(&mut rig.queue(stream), &word, bytes);
                    }
                    assert_eq!(rig.read(stream, &word), start + 40);
                });
            }
        });
    }
}

#[test]
fn a_workspace_starts_with_as_many_zeros_as_it_asks_for() {
    for rig in rigs() {
        let (stream, word) = (rig.card.stream(), rig.word(7));
        rig.add_two(&mut rig.queue(stream), &word, 64);
        let mut queue = rig.queue(stream);
        let workspace = queue.workspace(128, 64).unwrap();
        rig.step(&mut queue, workspace + 56, word.address(), 5, 0);
        assert_eq!((workspace % 256, rig.read(stream, &word)), (0, 5));
    }
}

#[test]
fn one_stream_waits_for_another() {
    for rig in rigs() {
        for other in [Stream(0), rig.driver.create_stream().unwrap()] {
            let word = rig.word(1);
            rig.step(&mut rig.queue(other), word.address(), word.address(), 10, SLOW);
            assert_eq!(rig.read(other, &word), 11);
        }
    }
}

#[test]
fn memory_that_is_dropped_early_lasts_until_its_work_is_done() {
    for rig in rigs() {
        let (stream, source, target) = (rig.card.stream(), rig.word(3), rig.word(0));
        rig.step(&mut rig.queue(stream), source.address(), target.address(), 1, SLOW);
        drop(source);
        Buffer::new(&rig.card, 8).unwrap().zero().unwrap();
        assert_eq!(rig.read(stream, &target), 4);
    }
}

#[test]
fn a_graph_runs_only_when_replayed_and_disturbs_no_other_thread() {
    for rig in rigs() {
        let (stream, word, other) = (rig.card.stream(), rig.word(0), rig.word(100));
        let graph = Replayable::capture(&rig.card, |queue| {
            rig.add_two(queue, &word, 8);
            thread::scope(|scope| {
                scope.spawn(|| {
                    rig.add_two(&mut rig.queue(stream), &other, LARGE);
                    assert_eq!(rig.read(stream, &other), 102);
                });
            });
            rig.add_two(queue, &word, 1 << 20);
            Ok::<_, Error>(())
        });
        assert_eq!(rig.read(stream, &word), 0);
        let graph = graph.unwrap();
        // SAFETY: the word is kept until it has been read.
        (0..3).for_each(|_| unsafe { graph.replay() }.unwrap());
        drop(graph);
        assert_eq!(rig.read(stream, &word), 12);
    }
}

#[test]
fn an_error_or_a_panic_ends_a_capture() {
    for rig in rigs() {
        let capture = |fill: fn() -> Result<(), Error>| Replayable::capture(&rig.card, |_| fill());
        assert!(capture(|| Err(Error::Card("no".to_owned()))).is_err());
        thread::scope(|scope| assert!(scope.spawn(|| capture(|| panic!("on purpose"))).join().is_err()));
        // SAFETY: the graph is empty.
        unsafe { capture(|| Ok(())).unwrap().replay() }.unwrap();
        rig.card.synchronize().unwrap();
    }
}

/// Another library's graph of two additions, during whose capture we also load code and allocate.
fn foreign_graph(rig: &Rig, stream: Stream, word: &Buffer) -> tegula_runtime::cuda::Graph {
    // SAFETY: the stream is live, and only this thread uses it.
    unsafe { rig.driver.begin_capture(stream) }.unwrap();
    rig.add_two(&mut rig.queue(stream), word, 8);
    rig.card.functions(&format!("{STEP_PTX}\n// Another text.\n"), [("step", 0)].into_iter()).unwrap();
    drop(rig.word(0));
    rig.add_two(&mut rig.queue(stream), word, 8);
    // SAFETY: as above.
    unsafe { rig.driver.end_capture(stream) }.unwrap()
}

#[test]
fn a_foreign_graph_has_a_workspace_of_its_own() {
    for rig in rigs() {
        let [captured, elsewhere] = [(); 2].map(|()| rig.driver.create_stream().unwrap());
        let (replayed, launched) = (rig.word(0), rig.word(1000));
        rig.add_two(&mut rig.queue(captured), &launched, 8);
        let graph = foreign_graph(&rig, captured, &replayed);
        for _ in 0..20 {
            // SAFETY: the graph and its word are kept until the word has been read.
            unsafe { rig.driver.replay(elsewhere, graph) }.unwrap();
            rig.add_two(&mut rig.queue(captured), &launched, 8);
        }
        assert_eq!((rig.read(elsewhere, &replayed), rig.read(captured, &launched)), (80, 1042));
        // SAFETY: nothing else has the graph.
        unsafe { rig.driver.destroy_graph(graph) }.unwrap();
    }
}

#[test]
fn workspaces_and_modules_do_not_pile_up() {
    let mock = Mock::new();
    let rig = Rig::new(mock.clone());
    let (stream, word) = (rig.driver.create_stream().unwrap(), rig.word(0));
    for round in 0..10 {
        // SAFETY: nothing else has the graph.
        unsafe { rig.driver.destroy_graph(foreign_graph(&rig, stream, &word)) }.unwrap();
        rig.add_two(&mut rig.queue(stream), &word, if round % 2 == 0 { LARGE } else { 8 << (2 * round) });
    }
    assert_eq!(rig.read(stream, &word), 20);
    let state = mock.state();
    // The word, the stream's workspace and that of the last graph.
    assert_eq!((state.memory.len(), state.modules), (3, 2));
}

#[test]
fn a_late_failure_fails_every_later_read() {
    in_new_process(&[], || {
        for rig in rigs() {
            let device = tegula::__private::device_from_driver(rig.driver.clone(), None).unwrap();
            let tensor = tegula::Tensor::from_slice(&device, &[1, 2], [2]).unwrap();
            rig.step(&mut rig.queue(Stream(device.stream().unwrap().as_raw())), 8, 8, 0, 0);
            for error in [tensor.to_vec().unwrap_err(), device.synchronize().unwrap_err()] {
                assert_eq!(error.kind(), tegula::ErrorKind::Device);
                assert!(error.message().contains("earlier work on the GPU failed"), "{error}");
            }
        }
    });
}

#[test]
fn a_real_driver_times_work_explains_bad_code_and_encodes_tensor_maps() {
    let Some(rig) = real_driver().map(Rig::new) else { return };
    let (stream, word) = (rig.card.stream(), rig.word(0));
    let time = rig.card.time(|| {
        rig.step(&mut rig.queue(stream), word.address(), word.address(), 1, SLOW);
        Ok::<_, Error>(())
    });
    assert!(time.unwrap() >= Duration::from_micros(SLOW));

    let error = rig.card.functions(&STEP_PTX.replace("add.u64", "sum.u64"), std::iter::empty()).unwrap_err();
    assert!(matches!(&error, Error::Ptx(log) if log.contains("line")), "{error}");

    if rig.card.properties().capability >= 90 {
        let matrix = Buffer::new(&rig.card, 1 << 20).unwrap();
        let map = TensorMap {
            address: matrix.address(),
            element_bytes: 2,
            rank: 2,
            extents: [512, 1024, 0, 0, 0],
            strides: [1024, 0, 0, 0],
            box_extents: [64, 128, 0, 0, 0],
            steps: [1; 5],
            swizzle_bytes: 128,
        };
        assert_ne!(rig.driver.tensor_map(&map).unwrap(), [0; 128]);
        assert!(rig.driver.tensor_map(&TensorMap { strides: [1026, 0, 0, 0], ..map }).is_err());
    }
    assert_eq!(rig.read(stream, &word), 1);
}
