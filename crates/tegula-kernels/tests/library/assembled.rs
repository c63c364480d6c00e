//! NVIDIA's assembler takes every kernel's PTX, and finds nothing in it that would make it slow.

use std::ptr::without_provenance_mut;

use tegula::DType::{BF16, F8E4M3, F16, F32, I8};
use tegula::{Arg, DType, Device, Known};
use tegula_compiler::gpu::Target;
use tegula_kernels::catalogue::{self, Entry, Kind, Value};
use tegula_sim::{Options, ptxas};

/// A launch on tensors that are dense, but for one that may have its last two dimensions exchanged.
#[derive(Debug)]
pub(crate) struct Case {
    pub(crate) dtype: DType,
    pub(crate) inputs: Vec<Vec<usize>>,
    pub(crate) transposed: Option<usize>,
    /// Whether the second dimension of every tensor is its innermost.
    pub(crate) is_channels_last: bool,
    /// The value of every constant.
    pub(crate) flag: bool,
}

pub(crate) fn cases(entry: &Entry) -> Vec<Case> {
    let plain =
        |dtype, inputs| Case { dtype, inputs, transposed: None, is_channels_last: false, flag: false };
    let product = |dtype, batch: &[usize], [m, n, k]: [usize; 3]| {
        plain(dtype, vec![[batch, &[m, k]].concat(), [batch, &[k, n]].concat()])
    };
    let attention = |dtype, [batch, heads, kv_heads, queries, keys, d]: [usize; 6], flag| {
        let keys = vec![batch, kv_heads, keys, d];
        Case { flag, ..plain(dtype, vec![vec![batch, heads, queries, d], keys.clone(), keys]) }
    };
    let rows = |(dtype, rows, columns): (DType, usize, usize)| {
        let inputs = entry.parameters().iter().filter(|parameter| parameter.kind() == Kind::Input);
        let shape = |name| match (entry.name(), name) {
            ("rms_norm" | "layer_norm", "w" | "b") => vec![columns],
            (_, "ids" | "target") => vec![rows],
            ("rope", "cos" | "sin") => vec![rows, columns / 2],
            ("rope", _) => vec![rows, columns / 2 * 2],
            _ => vec![rows, columns],
        };
        plain(dtype, inputs.map(|input| shape(input.name())).collect())
    };
    match entry.name() {
        "matmul" => vec![
            product(BF16, &[], [4096; 3]),
            Case { transposed: Some(1), ..product(F16, &[], [4096, 14336, 4096]) },
            product(BF16, &[], [1024; 3]),
            product(BF16, &[], [16, 14336, 4096]),
            product(BF16, &[], [1, 4096, 4096]),
            product(BF16, &[], [4097, 4099, 4101]),
            product(F32, &[], [4096; 3]),
            product(F32, &[], [513, 257, 129]),
        ],
        "batch_matmul" => vec![product(BF16, &[8], [1024; 3]), product(F32, &[3], [127, 193, 61])],
        "linear_gelu" => [[4096, 14336, 4096], [4097, 4099, 4101]]
            .map(|[m, n, k]| plain(BF16, vec![vec![m, k], vec![n, k], vec![n]]))
            .into(),
        "matmul_scaled" => [F8E4M3, I8]
            .map(|dtype| Case {
                transposed: Some(1),
                ..plain(dtype, vec![vec![4096; 2], vec![4096; 2], vec![4096], vec![4096]])
            })
            .into(),
        "linear_mxfp4" => {
            [1, 8, 512].map(|m| plain(BF16, vec![vec![m, 4096], vec![4096; 2], vec![4096, 128]])).into()
        }
        "conv2d" => [(64, 56, true), (512, 7, true), (64, 56, false)]
            .map(|(channels, side, is_channels_last)| {
                let [image, y] = [side + 2, side].map(|side| vec![64, channels, side, side]);
                Case { is_channels_last, ..plain(BF16, vec![image, vec![channels, channels, 3, 3], y]) }
            })
            .into(),
        "moe" => [2, 512]
            .map(|tokens| {
                let routing = [vec![tokens, 4096], vec![tokens, 6], vec![tokens, 6], vec![160]];
                let weights = [[40, 4096, 4096], [40, 4096, 128], [40, 4096, 2048], [40, 4096, 64]];
                plain(BF16, routing.into_iter().chain(weights.map(Vec::from)).collect())
            })
            .into(),
        "attention" => vec![
            attention(BF16, [4, 32, 32, 4096, 4096, 128], false),
            attention(BF16, [1, 32, 8, 16384, 16384, 128], true),
            attention(F16, [8, 32, 32, 1536, 1536, 64], true),
            attention(BF16, [8, 32, 8, 1, 8192, 128], false),
            attention(BF16, [1, 32, 8, 1, 32768, 128], true),
            attention(BF16, [1, 8, 2, 1001, 2053, 80], true),
        ],
        "paged_attention" => {
            let pages = vec![4096, 8, 16, 128];
            vec![plain(BF16, vec![vec![8, 32, 128], pages.clone(), pages, vec![8, 512], vec![8]])]
        }
        "top_k" => [
            (BF16, [16384, 4096], 8),
            (F32, [16384, 4096], 8),
            (F32, [64, 131_072], 8),
            (F32, [4099, 4099], 100),
        ]
        .map(|(dtype, [rows, columns], k)| plain(dtype, vec![vec![rows, columns], vec![rows, k]]))
        .into(),
        _ => [(BF16, 16384, 4096), (BF16, 4099, 4099), (F32, 64, 131_072)].map(rows).into(),
    }
}

pub(crate) fn code(entry: &Entry, case: &Case, device: &Device) -> tegula::Result<String> {
    let suitable = entry.dtypes().filter(|dtypes| dtypes[0] == case.dtype);
    // The output of `cast` is the other common type.
    let dtypes =
        suitable.max_by_key(|dtypes| [F32, BF16].iter().all(|dtype| dtypes.contains(dtype))).unwrap();
    let of_kind = |kind| entry.parameters().iter().filter(move |parameter| parameter.kind() == kind);
    let constants: Vec<Value> = of_kind(Kind::Constant).map(|_| Value::Bool(case.flag)).collect();
    let kernel = entry.kernel(dtypes, &constants)?;

    let mut known: Vec<Known<'_>> = case.inputs.iter().map(|shape| Known::shape(shape)).collect();
    known.resize(dtypes.len() + of_kind(Kind::Scalar).count(), Known::nothing());
    let shapes: Vec<Vec<usize>> = kernel.infer_shapes(&known)?.into_iter().flatten().collect();
    let strides: Vec<_> = shapes
        .iter()
        .enumerate()
        .map(|(place, shape)| strides(shape, case.transposed == Some(place), case.is_channels_last))
        .collect();
    let tensor = |place: usize| {
        let (address, is_output) =
            (without_provenance_mut((place + 1) << 40), entry.parameters()[place].kind() == Kind::Output);
        // SAFETY: explaining a launch touches no element.
        unsafe {
            Arg::from_raw_parts(device, address, dtypes[place], &shapes[place], &strides[place], is_output)
        }
    };
    let mut args: Vec<Arg<'_>> = (0..dtypes.len()).map(tensor).collect();
    for scalar in of_kind(Kind::Scalar) {
        args.push(scalar.argument(scalar.default().unwrap_or(Value::Float(0.125)))?);
    }
    Ok(kernel.explain(&args)?.assembly().unwrap().to_owned())
}

fn strides(shape: &[usize], is_transposed: bool, is_channels_last: bool) -> Vec<isize> {
    let (mut order, mut strides) = (Vec::from_iter(0..shape.len()), vec![0; shape.len()]);
    if is_transposed {
        order[shape.len() - 2..].reverse();
    } else if is_channels_last {
        order[1..].rotate_left(1);
    }
    order.into_iter().rfold(1, |stride, dimension| {
        strides[dimension] = stride;
        stride * shape[dimension] as isize
    });
    strides
}

fn check(options: Options, architecture: &str) {
    // Planning for sm_89 is checked wherever sm_80 is.
    let name = if options.capability == 90 { "sm_90" } else { "sm_80" };
    if !tegula_testing::is_selected(name) || !ptxas::available() {
        return;
    }
    let multiprocessors = Target::typical(options.capability).multiprocessors;
    let device = tegula_testing::simulated(Options { multiprocessors, ..options });
    let mut failures = Vec::new();
    for entry in catalogue::entries() {
        for case in cases(entry) {
            let ptx = code(entry, &case, &device).map_err(|error| error.to_string());
            let problems = match ptx.and_then(|ptx| ptxas::assemble(&ptx, architecture)) {
                Ok(log) => ptxas::slowdowns(&log).join("\n  "),
                Err(error) => error,
            };
            if !problems.is_empty() {
                failures.push(format!("`{}`, {case:?}:\n  {problems}", entry.name()));
            }
        }
    }
    assert!(
        failures.is_empty(),
        "{} cases fail for {architecture}:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

#[test]
fn ptxas_finds_no_slowdown_for_sm_80() {
    check(Options::sm_80(), "sm_80");
}

#[test]
fn ptxas_finds_no_slowdown_for_sm_89() {
    check(Options::sm_89(), "sm_89");
}

#[test]
fn ptxas_finds_no_slowdown_for_sm_90a() {
    check(Options::sm_90(), "sm_90a");
}
