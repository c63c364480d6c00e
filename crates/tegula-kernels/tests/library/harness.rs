//! Launches a library kernel by name and compares its output with a reference.

use std::ops::Deref;

use tegula::{Arg, DType, Device, Known};
use tegula_kernels::catalogue::{self, Kind, Value};

use crate::placement::{AnyPlaced, Layout, place};

/// Fills outputs beforehand. No reference gives it.
const UNWRITTEN: f64 = -30720.0;

/// One way to call a kernel. Each may cost the CPU a compilation, so the lists of cases stay short.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Case<const N: usize> {
    pub(crate) dtype: DType,
    pub(crate) sizes: [usize; N],
    /// Those of the tensors, repeated as needed.
    pub(crate) layouts: &'static [Layout],
}

pub(crate) const fn case<const N: usize>(
    dtype: DType,
    sizes: [usize; N],
    layouts: &'static [Layout],
) -> Case<N> {
    Case { dtype, sizes, layouts }
}

impl<const N: usize> Case<N> {
    /// Every device for a small case. A large one is too slow for the interpreter, and a large matrix with no
    /// product gets the same code on every simulated device.
    pub(crate) fn devices(&self) -> impl Iterator<Item = Device> {
        tegula_testing::devices_but(match self.sizes.iter().product::<usize>() {
            ..=20_000 => &[],
            _ if N == 2 => &["reference", "sm_80", "sm_89"],
            _ => &["reference"],
        })
    }
}

/// Row-major values.
#[derive(Clone)]
pub(crate) struct Array {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<f64>,
}

impl Array {
    /// Values between `-spread` and `spread`.
    pub(crate) fn random(seed: u64, shape: &[usize], spread: f64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let values = (0..shape.iter().product()).map(|_| (2.0 * random.f64() - 1.0) * spread).collect();
        Self { shape: shape.to_vec(), values }
    }

    pub(crate) fn map(mut self, change: impl Fn(f64) -> f64) -> Self {
        self.values.iter_mut().for_each(|value| *value = change(*value));
        self
    }

    /// Puts NaN, infinities or nothing in each row by turns, at the ends and in the middle.
    pub(crate) fn with_special_values(mut self) -> Self {
        const SPECIAL: [&[f64]; 5] =
            [&[f64::NAN], &[], &[f64::NEG_INFINITY], &[f64::INFINITY], &[f64::INFINITY, f64::NAN, f64::NAN]];
        let columns = self.columns();
        for (number, row) in self.values.chunks_mut(columns.max(1)).enumerate() {
            let places = [columns - 1, 0, columns / 2].into_iter().cycle().skip(number);
            places.zip(SPECIAL[number % SPECIAL.len()]).for_each(|(place, &value)| row[place] = value);
        }
        self
    }

    pub(crate) fn columns(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// The runs along the last dimension.
    pub(crate) fn rows(&self) -> impl Iterator<Item = &[f64]> {
        let count: usize = self.shape[..self.shape.len() - 1].iter().product();
        (0..count).map(|number| self.row(number))
    }

    pub(crate) fn row(&self, number: usize) -> &[f64] {
        &self.values[number * self.columns()..][..self.columns()]
    }
}

impl Deref for Array {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.values
    }
}

/// An exact result, and how far the kernel's arithmetic may stray from it before the last rounding.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expected {
    pub(crate) value: f64,
    /// In units of the [`rounding`] of the type that the kernel computes in.
    pub(crate) slack: f64,
    /// What WGSL's looser functions add to that.
    pub(crate) slack_on_wgpu: f64,
}

pub(crate) fn exactly(value: f64) -> Expected {
    within(value, 0.0)
}

pub(crate) fn within(value: f64, slack: f64) -> Expected {
    Expected { value, slack: if slack.is_finite() { slack.abs() } else { 0.0 }, slack_on_wgpu: 0.0 }
}

/// What the rounding errors of a sum of `count` random terms grow to, in any order, for each unit of magnitude.
pub(crate) fn drift(count: usize) -> f64 {
    4.0 + (count as f64).sqrt()
}

/// The relative error of one rounding, and the least positive value.
pub(crate) fn rounding(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::F16 => (2f64.powi(-11), 2f64.powi(-24)),
        DType::BF16 => (2f64.powi(-8), 2f64.powi(-133)),
        DType::F32 => (2f64.powi(-24), 2f64.powi(-149)),
        DType::F64 => (2f64.powi(-53), 0.0),
        _ => (0.0, 0.0),
    }
}

/// Checks a kernel with one output. `reference` gets the inputs as the kernel sees them, rounded to their types.
pub(crate) fn check<const N: usize>(
    name: &str,
    case: &Case<N>,
    inputs: &[Array],
    values: &[Value],
    reference: impl Fn(&[Array]) -> Vec<Expected>,
) {
    check_shaped(name, case, (inputs, None), values, reference);
}

/// As [`check`], with the shape of an output that the inputs do not decide.
pub(crate) fn check_shaped<const N: usize>(
    name: &str,
    case: &Case<N>,
    inputs: (&[Array], Option<&[usize]>),
    values: &[Value],
    reference: impl Fn(&[Array]) -> Vec<Expected>,
) {
    let mut expected = None;
    for device in case.devices() {
        let context = format!("`{name}` on {device}, {case:?}, {values:?}");
        let (seen, dtype, output) = launch(name, case, &device, inputs, values);
        let output = output.unwrap_or_else(|| panic!("{context}: wrote outside its output"));
        let expected = expected.get_or_insert_with(|| reference(&seen));
        assert_eq!(output.len(), expected.len(), "{context}");
        let (relative, least) = rounding(dtype);
        let (unit, _) = rounding(if case.dtype == DType::F64 { DType::F64 } else { DType::F32 });
        for (place, (&actual, &Expected { value, slack, slack_on_wgpu })) in
            output.iter().zip(&*expected).enumerate()
        {
            let slack = if device.name() == "wgpu" { slack + slack_on_wgpu } else { slack };
            let tolerance = (value.abs() * relative + slack * unit) * (1.0 + relative) + least / 2.0;
            let close = value.is_finite() && (actual - value).abs() <= tolerance;
            assert!(
                close || actual == value || (actual.is_nan() && value.is_nan()),
                "{context}: element {place} is {actual:e}, not {value:e} ± {tolerance:e}"
            );
        }
    }
}

/// Gives the rounded inputs, the output's type, and the output unless a guard was overwritten.
fn launch<const N: usize>(
    name: &str,
    case: &Case<N>,
    device: &Device,
    (inputs, output_shape): (&[Array], Option<&[usize]>),
    values: &[Value],
) -> (Vec<Array>, DType, Option<Vec<f64>>) {
    let entry = catalogue::find(name).unwrap();
    let dtypes = entry.dtypes().find(|dtypes| dtypes[0] == case.dtype).unwrap();
    let (scalars, constants): (Vec<_>, Vec<_>) = (entry.parameters()[dtypes.len()..].iter())
        .zip(values.iter().copied())
        .partition(|(parameter, _)| parameter.kind() == Kind::Scalar);
    let kernel = entry.kernel(dtypes, &Vec::from_iter(constants.iter().map(|&(_, value)| value))).unwrap();

    let mut known: Vec<Known<'_>> = inputs.iter().map(|input| Known::shape(&input.shape)).collect();
    known.extend(output_shape.map(Known::shape));
    known.resize(dtypes.len() + scalars.len(), Known::nothing());
    let shapes: Vec<Vec<usize>> = kernel.infer_shapes(&known).unwrap().into_iter().flatten().collect();
    let blank = vec![UNWRITTEN; shapes[inputs.len()].iter().product()];
    let contents = inputs.iter().map(|input| (&input.values, f64::NAN)).chain([(&blank, UNWRITTEN)]);
    let forms =
        (0..).map(|place| (dtypes[place], case.layouts[place % case.layouts.len()], &shapes[place][..]));
    let mut tensors: Vec<_> =
        contents.zip(forms).map(|((values, guard), form)| place(device, form, values, guard)).collect();
    let rounded = |(input, tensor): (&Array, &dyn AnyPlaced)| Array {
        shape: input.shape.clone(),
        values: tensor.values().unwrap(),
    };
    let seen = inputs.iter().zip(tensors.iter().map(Box::as_ref)).map(rounded).collect();

    let mut views: Vec<_> = tensors.iter_mut().map(|tensor| tensor.borrow()).collect();
    let mut args: Vec<Arg<'_>> =
        views.iter_mut().enumerate().map(|(place, view)| view.arg(place == inputs.len())).collect();
    args.extend(scalars.iter().map(|&(parameter, value)| parameter.argument(value).unwrap()));
    kernel.launch(&mut args).unwrap_or_else(|error| panic!("`{name}`, {case:?}, {values:?}: {error}"));
    drop(views);
    (seen, dtypes[inputs.len()], tensors[inputs.len()].values())
}
