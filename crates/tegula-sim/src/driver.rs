//! The simulator as a driver.
//!
//! Work runs as soon as it is queued, so all streams and events are in order. A fault is the error of the call
//! that met it. Unlike a card, the simulator still works afterwards.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tegula_runtime::Error;
use tegula_runtime::cuda::{
    Address, Driver, Event, Function, Graph, Launch, Module, Properties, Stream, StreamState, TensorMap,
};

use crate::{Entry, Fault, FaultKind, Gpu, Options};

/// What a function may use without asking.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

pub struct Simulator {
    properties: Properties,
    state: Mutex<State>,
}

enum Work {
    Zero { address: Address, bytes: usize },
    Launch { entry: Arc<Entry>, blocks: u32, threads: u32, shared_bytes: u32, parameter: Vec<u8> },
}

impl Work {
    fn run(&self, gpu: &mut Gpu) -> Result<(), Error> {
        match *self {
            Self::Zero { address, bytes } => gpu.memory(address, bytes)?.fill(0),
            Self::Launch { ref entry, blocks, threads, shared_bytes, ref parameter } => {
                gpu.launch(entry, &crate::Launch { blocks, threads, shared_bytes, parameter })?;
            }
        }
        Ok(())
    }
}

struct Recording {
    graph: Graph,
    work: Vec<Work>,
    tokens: Vec<Box<dyn Send>>,
}

struct State {
    gpu: Gpu,
    last_handle: usize,
    modules: Vec<crate::Module>,
    /// Each with the shared memory that it is allowed.
    functions: Vec<(Arc<Entry>, u32)>,
    captures: HashMap<Stream, Recording>,
    graphs: HashMap<usize, Recording>,
    events: HashMap<usize, Instant>,
}

impl State {
    fn new_handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle
    }

    fn queue(&mut self, stream: Stream, work: Work) -> Result<(), Error> {
        match self.captures.get_mut(&stream) {
            Some(recording) => recording.work.push(work),
            None => work.run(&mut self.gpu)?,
        }
        Ok(())
    }

    /// The device, for something that cannot go into a graph.
    fn outside_capture(&mut self, stream: Stream) -> Result<&mut Gpu, Error> {
        if self.captures.contains_key(&stream) {
            Err(misuse("the stream is being captured"))
        } else {
            Ok(&mut self.gpu)
        }
    }
}

fn misuse(message: &str) -> Error {
    Error::Card(format!("the simulated driver was misused: {message}"))
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            FaultKind::InvalidPtx => Self::Ptx(fault.to_string()),
            _ => Self::Card(format!("the simulator found a fault. {fault}")),
        }
    }
}

impl Simulator {
    pub fn new(options: Options) -> Self {
        let properties = Properties {
            name: format!("simulated sm_{}", options.capability),
            capability: options.capability,
            multiprocessors: options.multiprocessors,
            shared_bytes_per_program: options.shared_memory,
            l2_bytes: 40 << 20,
            memory_bytes: options.memory as u64,
        };
        let state = State {
            gpu: Gpu::new(options),
            last_handle: 0,
            modules: Vec::new(),
            functions: Vec::new(),
            captures: HashMap::new(),
            graphs: HashMap::new(),
            events: HashMap::new(),
        };
        Self { properties, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Driver for Simulator {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn create_stream(&self) -> Result<Stream, Error> {
        Ok(Stream(self.state().new_handle()))
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<(), Error> {
        self.state().outside_capture(stream).map(drop)
    }

    unsafe fn allocate(&self, stream: Stream, bytes: u64) -> Result<Address, Error> {
        self.state()
            .outside_capture(stream)?
            .allocate(bytes as usize)
            .map_err(|_| Error::OutOfCardMemory { bytes })
    }

    unsafe fn free(&self, stream: Stream, address: Address) -> Result<(), Error> {
        Ok(self.state().outside_capture(stream)?.free(address)?)
    }

    fn trim(&self) -> Result<(), Error> {
        Ok(())
    }

    unsafe fn zero(&self, stream: Stream, address: Address, bytes: u64) -> Result<(), Error> {
        self.state().queue(stream, Work::Zero { address, bytes: bytes as usize })
    }

    unsafe fn upload(&self, stream: Stream, source: &[u8], target: Address) -> Result<(), Error> {
        self.state().outside_capture(stream)?.memory(target, source.len())?.copy_from_slice(source);
        Ok(())
    }

    unsafe fn download(&self, stream: Stream, source: Address, target: &mut [u8]) -> Result<(), Error> {
        target.copy_from_slice(self.state().outside_capture(stream)?.memory(source, target.len())?);
        Ok(())
    }

    fn load(&self, ptx: &str) -> Result<Module, Error> {
        let module = crate::Module::load(ptx, self.properties.capability)?;
        let modules = &mut self.state().modules;
        modules.push(module);
        Ok(Module(modules.len() - 1))
    }

    unsafe fn function(&self, module: Module, name: &str, shared_bytes: u32) -> Result<Function, Error> {
        if shared_bytes > self.properties.shared_bytes_per_program {
            return Err(misuse(&format!("`{name}` cannot have {shared_bytes} bytes of shared memory")));
        }
        let state = &mut *self.state();
        let entry = state.modules.get(module.0).ok_or_else(|| misuse("no such module"))?.entry(name)?;
        let place =
            state.functions.iter().position(|(known, _)| Arc::ptr_eq(known, &entry)).unwrap_or_else(|| {
                state.functions.push((entry, DEFAULT_SHARED_BYTES));
                state.functions.len() - 1
            });
        let allowed = &mut state.functions[place].1;
        *allowed = shared_bytes.max(*allowed);
        Ok(Function(place))
    }

    fn tensor_map(&self, map: &TensorMap) -> Result<[u8; 128], Error> {
        Ok(self.state().gpu.tensor_map(map)?)
    }

    unsafe fn launch(&self, stream: Stream, launch: &Launch<'_>) -> Result<(), Error> {
        let Launch { function, programs: blocks, threads, shared_bytes, parameter } = *launch;
        let mut state = self.state();
        let (entry, allowed) =
            state.functions.get(function.0).cloned().ok_or_else(|| misuse("no such function"))?;
        if shared_bytes > allowed {
            return Err(misuse(&format!(
                "a launch has {shared_bytes} bytes of shared memory, of {allowed} allowed"
            )));
        }
        state.queue(
            stream,
            Work::Launch { entry, blocks, threads, shared_bytes, parameter: parameter.to_vec() },
        )
    }

    unsafe fn begin_capture(&self, stream: Stream) -> Result<(), Error> {
        let mut state = self.state();
        state.outside_capture(stream)?;
        let graph = Graph(state.new_handle());
        state.captures.insert(stream, Recording { graph, work: Vec::new(), tokens: Vec::new() });
        Ok(())
    }

    unsafe fn end_capture(&self, stream: Stream) -> Result<Graph, Error> {
        let mut state = self.state();
        let recording =
            state.captures.remove(&stream).ok_or_else(|| misuse("the stream is not being captured"))?;
        let graph = recording.graph;
        state.graphs.insert(graph.0, recording);
        Ok(graph)
    }

    unsafe fn replay(&self, stream: Stream, graph: Graph) -> Result<(), Error> {
        let state = &mut *self.state();
        state.outside_capture(stream)?;
        let recording = state.graphs.get(&graph.0).ok_or_else(|| misuse("no such graph"))?;
        recording.work.iter().try_for_each(|work| work.run(&mut state.gpu))
    }

    unsafe fn destroy_graph(&self, graph: Graph) -> Result<(), Error> {
        // Dropping a token may call the driver, so it must come after the lock's release.
        let recording = self.state().graphs.remove(&graph.0);
        recording.map(drop).ok_or_else(|| misuse("no such graph"))
    }

    unsafe fn stream_state(&self, stream: Stream) -> Result<StreamState, Error> {
        Ok(match self.state().captures.get(&stream) {
            Some(recording) => StreamState::Capturing { id: recording.graph.0 as u64 },
            None => StreamState::Running { id: stream.0 as u64 },
        })
    }

    unsafe fn keep_with_capture(&self, stream: Stream, token: Box<dyn Send>) -> Result<(), Error> {
        let mut state = self.state();
        state
            .captures
            .get_mut(&stream)
            .ok_or_else(|| misuse("the stream is not being captured"))?
            .tokens
            .push(token);
        Ok(())
    }

    unsafe fn record_event(&self, _: Stream) -> Result<Event, Error> {
        let mut state = self.state();
        let event = state.new_handle();
        state.events.insert(event, Instant::now());
        Ok(Event(event))
    }

    unsafe fn wait_for_event(&self, _: Stream, event: Event) -> Result<(), Error> {
        self.state().events.get(&event.0).map(drop).ok_or_else(|| misuse("no such event"))
    }

    unsafe fn seconds_between(&self, start: Event, end: Event) -> Result<f64, Error> {
        let state = self.state();
        let time = |event: Event| state.events.get(&event.0).copied().ok_or_else(|| misuse("no such event"));
        Ok(time(end)?.duration_since(time(start)?).as_secs_f64())
    }

    unsafe fn destroy_event(&self, event: Event) -> Result<(), Error> {
        self.state().events.remove(&event.0).map(drop).ok_or_else(|| misuse("no such event"))
    }
}
