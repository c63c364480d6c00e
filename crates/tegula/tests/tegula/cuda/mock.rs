//! A driver with little memory, whose streams run late and side by side.
//!
//! It knows one function, the `step` of [`STEP_PTX`](super::card::STEP_PTX). Any other does nothing.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use tegula_runtime::Error;
use tegula_runtime::cuda::{
    Address, Driver, Event, Function, Graph, Launch, Module, Properties, Stream, StreamState, TensorMap,
};

const STEP: Function = Function(1);

pub(super) struct Mock {
    properties: Properties,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    last_handle: usize,
    pub(super) memory: BTreeMap<Address, Vec<u8>>,
    pub(super) downloaded_bytes: usize,
    pub(super) modules: usize,
    queues: BTreeMap<usize, VecDeque<Work>>,
    captures: HashMap<Stream, (u64, Captured)>,
    graphs: HashMap<usize, Captured>,
    reached: HashSet<usize>,
    has_failed: bool,
}

#[derive(Default)]
struct Captured {
    work: Vec<Work>,
    tokens: Vec<Box<dyn Send>>,
}

#[derive(Clone, Copy)]
enum Work {
    Step { source: Address, target: Address, addend: u64, delay: u64 },
    Zero(Address, usize),
    Free(Address),
    Reach(Event),
    Wait(Event),
}

impl Mock {
    pub(super) fn new() -> Arc<Self> {
        let properties = Properties {
            name: "Mock".to_owned(),
            capability: 90,
            multiprocessors: 132,
            shared_bytes_per_program: 227 << 10,
            l2_bytes: 50 << 20,
            memory_bytes: 128 << 20,
        };
        Arc::new(Self { properties, state: Mutex::default() })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn queue(&self, stream: Stream, work: Work) -> Result<(), Error> {
        let state = &mut *self.state();
        match state.captures.get_mut(&stream) {
            Some((_, captured)) => captured.work.push(work),
            None => state.queues.entry(stream.0).or_default().push_back(work),
        }
        Ok(())
    }

    /// Gives every stream a turn until this one is empty.
    fn finish(&self, stream: Stream) -> Result<MutexGuard<'_, State>, Error> {
        let mut state = self.state();
        assert!(!state.captures.contains_key(&stream));
        let mut queues = std::mem::take(&mut state.queues);
        while queues.get(&stream.0).is_some_and(|queue| !queue.is_empty()) {
            for queue in queues.values_mut() {
                queue.pop_front_if(|work| state.advance(work));
            }
        }
        state.queues = queues;
        if state.has_failed {
            Err(Error::Card("earlier work on the GPU failed".to_owned()))
        } else {
            Ok(state)
        }
    }
}

impl State {
    fn handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle + 2
    }

    fn bytes(&mut self, address: Address, count: usize) -> Option<&mut [u8]> {
        let (start, bytes) = self.memory.range_mut(..=address).next_back()?;
        bytes.get_mut((address - start) as usize..)?.get_mut(..count)
    }

    /// Whether the work is now done.
    fn advance(&mut self, work: &mut Work) -> bool {
        let outcome = match work {
            Work::Step { delay: delay @ 1.., .. } => {
                *delay -= 1;
                return false;
            }
            &mut Work::Step { source, target, addend, .. } => {
                let word = self.bytes(source, 8).map(|bytes| u64::from_ne_bytes(bytes.try_into().unwrap()));
                let pair = word.zip(self.bytes(target, 8));
                pair.map(|(word, bytes)| bytes.copy_from_slice(&word.wrapping_add(addend).to_ne_bytes()))
            }
            Work::Zero(address, count) => self.bytes(*address, *count).map(|bytes| bytes.fill(0)),
            Work::Free(address) => self.memory.remove(address).map(drop),
            Work::Reach(event) => self.reached.insert(event.0).then_some(()),
            Work::Wait(event) => return self.reached.contains(&event.0),
        };
        self.has_failed |= outcome.is_none();
        true
    }
}

impl Driver for Mock {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn create_stream(&self) -> Result<Stream, Error> {
        Ok(Stream(self.state().handle()))
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<(), Error> {
        self.finish(stream).map(drop)
    }

    unsafe fn allocate(&self, stream: Stream, bytes: u64) -> Result<Address, Error> {
        let mut state = self.state();
        assert!(!state.captures.contains_key(&stream));
        if state.memory.values().map(Vec::len).sum::<usize>() as u64 + bytes > self.properties.memory_bytes {
            return Err(Error::OutOfCardMemory { bytes });
        }
        let address = (state.handle() as u64) << 32;
        state.memory.insert(address, vec![0xAB; bytes as usize]);
        Ok(address)
    }

    unsafe fn free(&self, stream: Stream, address: Address) -> Result<(), Error> {
        assert!(!self.state().captures.contains_key(&stream));
        self.queue(stream, Work::Free(address))
    }

    fn trim(&self) -> Result<(), Error> {
        Ok(())
    }

    unsafe fn zero(&self, stream: Stream, address: Address, bytes: u64) -> Result<(), Error> {
        self.queue(stream, Work::Zero(address, bytes as usize))
    }

    unsafe fn upload(&self, stream: Stream, source: &[u8], target: Address) -> Result<(), Error> {
        self.finish(stream)?.bytes(target, source.len()).unwrap().copy_from_slice(source);
        Ok(())
    }

    unsafe fn download(&self, stream: Stream, source: Address, target: &mut [u8]) -> Result<(), Error> {
        let mut state = self.finish(stream)?;
        state.downloaded_bytes += target.len();
        target.copy_from_slice(state.bytes(source, target.len()).unwrap());
        Ok(())
    }

    fn load(&self, _: &str) -> Result<Module, Error> {
        self.state().modules += 1;
        Ok(Module(0))
    }

    unsafe fn function(&self, _: Module, name: &str, _: u32) -> Result<Function, Error> {
        Ok(if name == "step" { STEP } else { Function(0) })
    }

    fn tensor_map(&self, _: &TensorMap) -> Result<[u8; 128], Error> {
        Ok([0; 128])
    }

    unsafe fn launch(&self, stream: Stream, launch: &Launch<'_>) -> Result<(), Error> {
        if launch.function != STEP {
            return Ok(());
        }
        let words = launch.parameter.as_chunks().0;
        let [source, target, addend, delay] = std::array::from_fn(|index| u64::from_ne_bytes(words[index]));
        self.queue(stream, Work::Step { source, target, addend, delay })
    }

    unsafe fn begin_capture(&self, stream: Stream) -> Result<(), Error> {
        let mut state = self.state();
        let id = state.handle() as u64;
        assert!(state.captures.insert(stream, (id, Captured::default())).is_none());
        Ok(())
    }

    unsafe fn end_capture(&self, stream: Stream) -> Result<Graph, Error> {
        let mut state = self.state();
        let (id, captured) = state.captures.remove(&stream).unwrap();
        state.graphs.insert(id as usize, captured);
        Ok(Graph(id as usize))
    }

    unsafe fn replay(&self, stream: Stream, graph: Graph) -> Result<(), Error> {
        let state = &mut *self.state();
        state.queues.entry(stream.0).or_default().extend(&state.graphs[&graph.0].work);
        Ok(())
    }

    unsafe fn destroy_graph(&self, graph: Graph) -> Result<(), Error> {
        self.state().graphs.remove(&graph.0).unwrap();
        Ok(())
    }

    unsafe fn stream_state(&self, stream: Stream) -> Result<StreamState, Error> {
        Ok(match self.state().captures.get(&stream) {
            Some(&(id, _)) => StreamState::Capturing { id },
            None => StreamState::Running { id: stream.0 as u64 },
        })
    }

    unsafe fn keep_with_capture(&self, stream: Stream, token: Box<dyn Send>) -> Result<(), Error> {
        self.state().captures.get_mut(&stream).unwrap().1.tokens.push(token);
        Ok(())
    }

    unsafe fn record_event(&self, stream: Stream) -> Result<Event, Error> {
        let event = Event(self.state().handle());
        self.queue(stream, Work::Reach(event)).map(|()| event)
    }

    unsafe fn wait_for_event(&self, stream: Stream, event: Event) -> Result<(), Error> {
        self.queue(stream, Work::Wait(event))
    }

    /// Its clock stands still.
    unsafe fn seconds_between(&self, _: Event, _: Event) -> Result<f64, Error> {
        Ok(0.0)
    }

    unsafe fn destroy_event(&self, _: Event) -> Result<(), Error> {
        Ok(())
    }
}
