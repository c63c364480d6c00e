//! What the compiler makes of the library, for every instruction set, whether or not this machine has it.

use std::collections::HashSet;

use tegula::prelude::*;
use tegula::{__private::kernel_ir, Kernel};
use tegula_compiler::Choices;
use tegula_compiler::cpu::{self, ENTRY_SYMBOL, Isa, Packed, Packer, Planned, Target};
use tegula_ir::binding::{Binder, Frame};
use tegula_ir::{Argument, Param, Scalar, TensorArgument};
use tegula_kernels as library;
use tegula_runtime::host::{Cpu, Feature};
use tegula_runtime::llvm::{self, Output, Request};
use tegula_runtime::loader::{Image, Module};
use tegula_runtime::{Pool, Task};
use tegula_testing::is_selected;

const ISAS: [Isa; 3] = [Isa::Avx2, Isa::Avx512, Isa::Neon];

/// A kernel with dense tensors of these shapes, and 1 for every scalar.
struct Launch<'a> {
    kernel: Kernel,
    shapes: &'a [&'a [usize]],
}

impl Launch<'_> {
    /// Tensor `n` lies at `address(n)`.
    fn pack(&self, isa: Isa, address: impl Fn(usize) -> *mut u8) -> Packed {
        let ir = kernel_ir(&self.kernel).unwrap();
        let dense = |shape: &&[usize]| {
            (1..=shape.len()).map(|next| shape[next..].iter().product::<usize>() as isize).collect()
        };
        let strides: Vec<Vec<isize>> = self.shapes.iter().map(dense).collect();
        let argument = |(number, param): (usize, &Param)| match *param {
            Param::Scalar(_) => Argument::Scalar(Scalar::from(1.0_f32)),
            Param::Tensor(id) => {
                let (dtype, shape, strides) =
                    (ir.tensors[id].dtype, self.shapes[number], &strides[number][..]);
                Argument::Tensor(TensorArgument { address: address(number), dtype, shape, strides })
            }
        };
        let arguments: Vec<Argument> = ir.params.iter().enumerate().map(argument).collect();
        let (mut frame, mut packed) = (Frame::new(), Packed::default());
        Binder::new(ir).bind(ir, &arguments, &mut frame).unwrap();
        Packer::new(ir, &Target::typical(isa)).pack(ir, &arguments, frame.extents(), &mut packed);
        packed
    }

    fn pack_unallocated(&self, isa: Isa) -> Packed {
        self.pack(isa, |number| std::ptr::without_provenance_mut((number + 1) << 40))
    }

    fn planned<R>(&self, isa: Isa, inspect: impl FnOnce(&Planned) -> R) -> R {
        let (class, target) = (self.pack_unallocated(isa).class, Target::typical(isa));
        inspect(&cpu::plan(kernel_ir(&self.kernel).unwrap(), &class, &target, Choices::best()).unwrap())
    }

    fn llvm_ir(&self, isa: Isa) -> String {
        self.planned(isa, |planned| planned.llvm_ir().unwrap())
    }

    fn compile(&self, isa: Isa, output: Output) -> Vec<u8> {
        let (triple, cpu, features) = (isa.triple(), isa.llvm_cpu(), isa.llvm_features());
        llvm::generator()
            .generate(&Request { ir: &self.llvm_ir(isa), triple, cpu, features, output })
            .unwrap()
    }

    fn assembly(&self, isa: Isa) -> String {
        String::from_utf8(self.compile(isa, Output::Assembly)).unwrap()
    }

    fn load(&self) -> Module {
        Module::load(&self.compile(host_isa(), Output::Object)).unwrap()
    }
}

fn host_isa() -> Isa {
    if Cpu::host().has(Feature::Neon) { Isa::Neon } else { Isa::Avx2 }
}

/// The instructions of each loop that is a single basic block.
fn tight_loops(assembly: &str) -> Vec<Vec<&str>> {
    let blocks = assembly.split("\n.LBB").skip(1).filter_map(|block| {
        let (label, body) = block.split_once(':')?;
        let lines: Vec<&str> =
            body.lines().map(str::trim).filter(|line| line.starts_with(char::is_alphabetic)).collect();
        let end = lines.iter().position(|line| line.contains(".LBB"))?;
        lines[end].ends_with(&format!(".LBB{label}")).then(|| lines[..=end].to_vec())
    });
    blocks.collect()
}

fn count(instructions: &[&str], words: &[&str]) -> usize {
    instructions.iter().filter(|line| words.iter().all(|word| line.contains(word))).count()
}

const SQUARE: &[usize] = &[2048, 2048];
const HEADS: &[usize] = &[1, 8, 2048, 64];

#[test]
fn products_keep_a_whole_tile_of_accumulators_in_registers() {
    if !is_selected("cpu") {
        return;
    }
    let launches = [
        Launch { kernel: library::matmul_kernel::<f32>(), shapes: &[SQUARE; 3] },
        Launch { kernel: library::matmul_kernel::<bf16>(), shapes: &[SQUARE; 3] },
        Launch { kernel: library::linear_gelu_kernel::<f32>(), shapes: &[SQUARE, SQUARE, &[2048], SQUARE] },
        Launch { kernel: library::attention_kernel::<f32>(true), shapes: &[HEADS; 4] },
    ];
    for (isa, multiply, tile, stack) in [
        (Isa::Avx2, ["vfmadd231ps", "ymm"], 12, "rsp"),
        (Isa::Avx512, ["vfmadd231ps", "zmm"], 24, "rsp"),
        (Isa::Neon, ["fmla", ".4s"], 24, "[sp"),
    ] {
        for launch in &launches {
            let assembly = launch.assembly(isa);
            let mut tiles = tight_loops(&assembly);
            tiles.retain(|instructions| count(instructions, &multiply) == tile);
            assert!(!tiles.is_empty(), "{isa:?} {:?}", launch.kernel);
            for instructions in tiles {
                let is_lean = count(&instructions, &[stack]) == 0 && instructions.len() <= tile + 22;
                assert!(is_lean, "{isa:?} {:?}: {instructions:#?}", launch.kernel);
            }
        }
    }
}

#[test]
fn rows_use_whole_vectors_and_no_gathers() {
    if !is_selected("cpu") {
        return;
    }
    let kernels = [
        library::exp_kernel::<f32>(),
        library::softmax_kernel::<f32>(),
        library::cumsum_kernel::<f32>(),
        library::transpose_kernel::<f32>(),
    ];
    for (isa, vector) in [(Isa::Avx2, "ymm"), (Isa::Avx512, "zmm"), (Isa::Neon, "q")] {
        for kernel in kernels.clone() {
            let launch = Launch { kernel, shapes: &[&[1000, 1000], &[1000, 1000]] };
            assert!(!launch.llvm_ir(isa).contains("gather"), "{isa:?} {:?}", launch.kernel);
            let store = if isa == Isa::Neon { "\tst" } else { "word ptr [" };
            let assembly = launch.assembly(isa);
            assert!(
                count(&assembly.lines().collect::<Vec<_>>(), &[store, vector]) > 0,
                "{isa:?}\n{assembly}"
            );
        }
    }
}

#[test]
fn only_outputs_beyond_the_cache_are_streamed() {
    if !is_selected("cpu") {
        return;
    }
    for (isa, streaming) in [(Isa::Avx2, "vmovnt"), (Isa::Avx512, "vmovnt"), (Isa::Neon, "stnp")] {
        for (rows, streams) in [(64, false), (8192, true)] {
            let shape: &[usize] = &[rows, 4096];
            let launch = Launch { kernel: library::add_kernel::<f32>(), shapes: &[shape; 3] };
            assert_eq!(launch.assembly(isa).contains(streaming), streams, "{isa:?} {rows}");
        }
    }
}

#[test]
fn narrow_floats_need_no_library_calls() {
    if !is_selected("cpu") {
        return;
    }
    let kernels = [
        library::cast_kernel::<f64, f16>(),
        library::cast_kernel::<f64, bf16>(),
        library::cast_kernel::<f16, u64>(),
        library::softmax_kernel::<f16>(),
        library::cumsum_kernel::<bf16>(),
    ];
    for (isa, kernel) in ISAS.into_iter().flat_map(|isa| kernels.clone().map(|kernel| (isa, kernel))) {
        let launch = Launch { kernel, shapes: &[&[17, 65], &[17, 65]] };
        Image::link(&launch.compile(isa, Output::Object), 0).unwrap();
    }
}

#[test]
fn a_dot_over_the_whole_depth_has_the_plan_of_the_loop() {
    #[kernel]
    fn whole(a: &[f32; (m, k)], b: &[f32; (k, n)], c: &mut [f32; (m, n)]) {
        parallel((m, n), |(i, j)| c.store((i, j), dot(a.load((i, k)), b.load((k, j)), k)));
    }

    // Each line begins with a line number, and ends with an operand's axes in the order that they were made.
    let steps = |planned: &Planned| -> Vec<String> {
        let step = |line: &str| Some(line.split_once(':')?.1.replace("(n, k)", "(k, n)"));
        planned.describe().lines().filter_map(step).collect()
    };
    for isa in ISAS {
        let [whole, looped] = [whole_kernel(), library::matmul_kernel::<f32>()]
            .map(|kernel| Launch { kernel, shapes: &[SQUARE; 3] }.planned(isa, steps));
        assert!(whole.iter().any(|step| step.contains("register tile")));
        assert_eq!(whole, looped);
    }
}

#[test]
fn short_dense_rows_are_flattened() {
    let class = |shape: &[usize]| {
        Launch { kernel: library::add_kernel::<f32>(), shapes: &[shape; 3] }.pack_unallocated(Isa::Avx2).class
    };
    assert_eq!(class(&[1000, 3]), class(&[1, 3000]));
}

#[test]
fn decoding_at_every_length_needs_few_variants() {
    let class = |keys: usize| {
        let (query, cache): (&[usize], &[usize]) = (&[1, 2, 1, 32], &[1, 1, keys, 32]);
        let launch =
            Launch { kernel: library::attention_kernel::<f32>(true), shapes: &[query, cache, cache, query] };
        format!("{:?}", launch.pack_unallocated(Isa::Avx512).class)
    };
    let lengths = (1..300).chain((300..=32_768).step_by(61)).chain([32_768]);
    assert!(lengths.map(class).collect::<HashSet<_>>().len() <= 8);
}

#[test]
fn code_does_not_grow_with_a_pinned_block() {
    #[kernel]
    fn double(x: &[f32; (m, n)], y: &mut [f32; (m, n)], #[constant] width: i64) {
        parallel((m.tile(4), n.tile(width)), |(i, j)| y.store((i, j), x.load((i, j)) * 2.0));
    }

    let [small, huge] = [256, 65_536].map(|width| {
        Launch { kernel: double_kernel(width), shapes: &[&[8, 100_000], &[8, 100_000]] }
            .llvm_ir(Isa::Avx512)
            .lines()
            .count()
    });
    assert!(huge < 2 * small, "{huge} lines against {small}");
}

/// Services that run nothing, and note the most memory that is asked for.
#[repr(C)]
struct Tally {
    workspace: extern "C" fn(&mut Tally, u64, u64) -> *mut u8,
    run: extern "C" fn(&mut Tally, Task, *const u64, u64, u64, u64) -> u32,
    threads: u64,
    bytes: u64,
}

fn working_memory(launch: &Launch) -> u64 {
    extern "C" fn workspace(tally: &mut Tally, bytes: u64, _: u64) -> *mut u8 {
        tally.bytes = tally.bytes.max(bytes);
        std::ptr::null_mut()
    }
    extern "C" fn run(tally: &mut Tally, _: Task, _: *const u64, _: u64, bytes: u64, _: u64) -> u32 {
        tally.bytes = tally.bytes.max(bytes);
        0
    }
    let (module, packed) = (launch.load(), launch.pack_unallocated(host_isa()));
    let mut tally = Tally { workspace, run, threads: 2, bytes: 0 };
    // SAFETY: `Tally` begins as `Services` does. No task runs, and these kernels touch no tensor outside one.
    let status =
        unsafe { module.entry(ENTRY_SYMBOL).unwrap()(packed.words.as_ptr(), (&raw mut tally).cast()) };
    assert_eq!(status, 0);
    tally.bytes
}

#[test]
fn working_memory_does_not_grow_with_the_rows() {
    if !is_selected("cpu") {
        return;
    }
    let needs = |rows: usize| {
        let (matrix, heads): (&[usize], &[usize]) = (&[rows, 2048], &[1, 8, rows, 64]);
        let launches = [
            Launch { kernel: library::softmax_kernel::<f32>(), shapes: &[matrix; 2] },
            Launch { kernel: library::cumsum_kernel::<bf16>(), shapes: &[matrix; 2] },
            Launch { kernel: library::matmul_kernel::<f32>(), shapes: &[matrix, SQUARE, matrix] },
            Launch { kernel: library::attention_kernel::<f32>(true), shapes: &[heads; 4] },
        ];
        launches.each_ref().map(working_memory)
    };
    assert_eq!(needs(4096), needs(4_000_000));
    assert!(needs(4096).iter().all(|&bytes| bytes < 4 << 20), "{:?}", needs(4096));
}

#[test]
fn results_depend_on_neither_threads_nor_alignment() {
    if !is_selected("cpu") {
        return;
    }
    let launches = [
        Launch { kernel: library::matmul_kernel::<f32>(), shapes: &[&[150, 700], &[700, 190], &[150, 190]] },
        Launch { kernel: library::attention_kernel::<f32>(true), shapes: &[&[1, 1, 300, 40][..]; 4] },
        Launch { kernel: library::softmax_kernel::<f32>(), shapes: &[&[2, 100_001][..]; 2] },
        Launch { kernel: library::cumsum_kernel::<f32>(), shapes: &[&[1, 200_003][..]; 2] },
    ];
    for launch in launches {
        let module = launch.load();
        let output = |(threads, offset): (usize, usize)| {
            let mut rng = fastrand::Rng::with_seed(1);
            let mut random = |shape: &&[usize]| {
                let elements = std::iter::repeat_with(|| rng.f32() - 0.5).take(shape.iter().product());
                std::iter::repeat_n(0.0, offset).chain(elements).collect()
            };
            let mut tensors: Vec<Vec<f32>> = launch.shapes.iter().map(&mut random).collect();
            let addresses: Vec<*mut u8> =
                tensors.iter_mut().map(|tensor| tensor[offset..].as_mut_ptr().cast()).collect();
            let packed = launch.pack(host_isa(), |number| addresses[number]);
            // SAFETY: the module was compiled for these shapes, and each tensor has its own vector.
            unsafe { Pool::new(threads).launch(module.entry(ENTRY_SYMBOL).unwrap(), &packed.words) }.unwrap();
            tensors.pop().unwrap()[offset..].iter().map(|element| element.to_bits()).collect::<Vec<u32>>()
        };
        let [alone, two, seven] = [(1, 0), (2, 1), (7, 3)].map(output);
        assert!(alone == two && alone == seven, "{:?}", launch.kernel);
    }
}
