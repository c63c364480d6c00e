//! Runs a generated kernel under `qemu-user`, so that tests on one architecture can check code for another.
//!
//! No cross toolchain is needed. The kernel's image, its buffers and a small program written in LLVM IR
//! become one static executable, which calls the entry and writes the buffers to its standard output.
//!
//! Buffers, workspace and scratch are aligned to 64 bytes and end less than 64 bytes before a forbidden
//! page, so running off the end is a crash. Workspace and scratch start out full of NaNs.

mod executable;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::{env, io};

use executable::{PAGE, Segment};
pub use tegula_runtime::Architecture;
use tegula_runtime::llvm::{self, Output, Request};
use tegula_runtime::loader::Image;

const START_ADDRESS: u64 = 0x40_0000;
const CONTROL_ADDRESS: u64 = 0x80_0000;
const ARGUMENTS_ADDRESS: u64 = 0xc0_0000;
const KERNEL_ADDRESS: u64 = 0x100_0000;
/// Above 4 GiB, so that an address cut to 32 bits does not work by luck.
const BUFFERS_ADDRESS: u64 = 0x1_1000_0000;
/// The exit code by which `start.ll` says that the entry did not return 0.
const OUT_OF_MEMORY: i32 = 12;

/// One argument of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// Passed as it is.
    Plain(u64),
    /// An address within a buffer.
    Address {
        /// The buffer's number.
        buffer: usize,
        /// Bytes from its start.
        offset: u64,
    },
}

/// Why an emulated launch did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The object could not be linked, or the program around it could not be compiled.
    #[error(transparent)]
    Runtime(#[from] tegula_runtime::Error),
    /// The arguments do not fit the object or the buffers.
    #[error("{0}")]
    Mismatch(String),
    /// The emulator did not start.
    #[error("cannot run {0} (is qemu-user installed?): {1}")]
    NoEmulator(String, io::Error),
    /// A temporary file could not be written or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The entry said that it ran out of memory. Any request over 1 GiB is refused.
    #[error("the kernel ran out of memory")]
    OutOfMemory,
    /// The kernel or the emulator crashed.
    #[error("the emulated kernel crashed ({status}): {message}")]
    Crashed {
        /// How the emulator ended.
        status: ExitStatus,
        /// What it printed.
        message: String,
    },
}

/// Whether a test that needs the emulator should run. It should not if the emulator is missing, unless
/// `CI` is `true`: there it must fail rather than pass unseen.
pub fn available(architecture: Architecture) -> bool {
    let emulator = emulator(architecture);
    let installed = Command::new(&emulator).arg("--version").output().is_ok();
    if !installed {
        eprintln!("{emulator} is not installed, so {architecture} code cannot be run");
    }
    installed || env::var_os("CI").is_some_and(|value| value == "true")
}

/// Launches the entry named `entry` in `object` on one emulated thread, and copies the buffers back.
pub fn run(
    object: &[u8],
    entry: &str,
    architecture: Architecture,
    arguments: &[Word],
    buffers: &mut [Vec<u8>],
) -> Result<(), Error> {
    let kernel = Image::link(object, KERNEL_ADDRESS)?;
    if kernel.architecture != architecture {
        return Err(Error::Mismatch(format!(
            "the object is for {}, not {architecture}",
            kernel.architecture
        )));
    }
    let start = start_image(architecture)?;
    let addresses = place(buffers);
    let arguments = arguments.iter().map(|word| word.resolve(&addresses)).collect::<Result<Vec<_>, _>>()?;

    let mut control =
        vec![KERNEL_ADDRESS + offset_of(&kernel, entry)?, ARGUMENTS_ADDRESS, buffers.len() as u64];
    control
        .extend(addresses.iter().zip(&*buffers).flat_map(|(&address, bytes)| [address, bytes.len() as u64]));
    let [control, arguments]: [Vec<u8>; 2] =
        [control, arguments].map(|words| words.into_iter().flat_map(u64::to_le_bytes).collect());

    let code = |address, bytes| Segment { address, bytes, is_code: true };
    let data = |address, bytes| Segment { address, bytes, is_code: false };
    let mut segments = vec![
        code(START_ADDRESS, &start.bytes),
        data(CONTROL_ADDRESS, &control),
        data(ARGUMENTS_ADDRESS, &arguments),
        code(KERNEL_ADDRESS, &kernel.bytes),
    ];
    segments.extend(addresses.iter().zip(&*buffers).map(|(&address, bytes)| data(address, bytes)));
    let program = executable::write(architecture, START_ADDRESS + offset_of(start, "_start")?, &segments);

    let output = execute(architecture, &program)?;
    let mut rest = output.as_slice();
    buffers.iter_mut().try_for_each(|buffer| io::Read::read_exact(&mut rest, buffer))?;
    Ok(())
}

impl Word {
    fn resolve(self, addresses: &[u64]) -> Result<u64, Error> {
        match self {
            Self::Plain(value) => Ok(value),
            Self::Address { buffer, offset } => match addresses.get(buffer) {
                Some(address) => Ok(address.wrapping_add(offset)),
                None => Err(Error::Mismatch(format!("there is no buffer {buffer}"))),
            },
        }
    }
}

/// Puts each buffer at the end of its own pages, with an unmapped page after them.
fn place(buffers: &[Vec<u8>]) -> Vec<u64> {
    let mut end = BUFFERS_ADDRESS;
    let place_next = |buffer: &Vec<u8>| {
        let size = (buffer.len() as u64).next_multiple_of(64);
        end += PAGE + size.next_multiple_of(PAGE);
        end - size
    };
    buffers.iter().map(place_next).collect()
}

fn offset_of(image: &Image, symbol: &str) -> Result<u64, Error> {
    let offset = image.symbols.get(symbol).map(|&offset| offset as u64);
    offset.ok_or_else(|| Error::Mismatch(format!("the object does not define `{symbol}`")))
}

fn start_image(architecture: Architecture) -> Result<&'static Image, tegula_runtime::Error> {
    type Linked = OnceLock<Result<Image, tegula_runtime::Error>>;
    static X86_64: Linked = OnceLock::new();
    static AARCH64: Linked = OnceLock::new();
    let (linked, system_calls) = match architecture {
        Architecture::X86_64 => (&X86_64, include_str!("x86_64.ll")),
        Architecture::Aarch64 => (&AARCH64, include_str!("aarch64.ll")),
    };
    let link = || {
        let control = format!("@control = private constant i64 {CONTROL_ADDRESS}");
        let ir = &[include_str!("start.ll"), system_calls, &control].join("\n");
        let request = Request {
            ir,
            triple: architecture.triple(),
            cpu: "generic",
            features: "",
            output: Output::Object,
        };
        Image::link(&llvm::generator().generate(&request)?, START_ADDRESS)
    };
    linked.get_or_init(link).as_ref().map_err(Clone::clone)
}

fn emulator(architecture: Architecture) -> String {
    format!("qemu-{architecture}")
}

/// Returns what the program wrote to its standard output.
fn execute(architecture: Architecture, program: &[u8]) -> Result<Vec<u8>, Error> {
    let directory = tempfile::tempdir()?;
    let [program_path, output_path] = ["kernel", "output"].map(|name| directory.path().join(name));
    fs::write(&program_path, program)?;
    fs::set_permissions(&program_path, Permissions::from_mode(0o700))?;

    // Unlike a pipe, a file takes all of the program's one write. A core dump lands beside it.
    let ended = Command::new(emulator(architecture))
        .args(["-cpu", "max"])
        .arg(&program_path)
        .current_dir(directory.path())
        .stdin(Stdio::null())
        .stdout(File::create(&output_path)?)
        .output()
        .map_err(|error| Error::NoEmulator(emulator(architecture), error))?;
    match ended.status.code() {
        Some(0) => Ok(fs::read(output_path)?),
        Some(OUT_OF_MEMORY) => Err(Error::OutOfMemory),
        _ => {
            let message = String::from_utf8_lossy(&ended.stderr).trim_end().to_owned();
            Err(Error::Crashed { status: ended.status, message })
        }
    }
}
