//! From a case's text to a kernel and its arguments.

use std::collections::HashMap;

use tegula::{Arg, DType, Device, Kernel, Known, Parameter, Role, Tensor, bf16, f16};
use tegula_kernels::catalogue::{self, Kind, Value};

use crate::{Outcome, kernels};

/// Random bytes repeat after this many elements, which is prime.
const PERIOD: usize = 65_537;

pub(crate) struct Case {
    pub(crate) kernel: Kernel,
    device: Device,
    values: HashMap<String, String>,
    /// For each parameter that is a tensor.
    tensors: Vec<Option<Operand>>,
}

struct Operand {
    memory: Tensor<u8>,
    shape: Vec<usize>,
    strides: Vec<isize>,
}

impl Case {
    /// Its tensors are zeros, which is enough for planning.
    pub(crate) fn new(text: &str, device: &Device) -> Outcome<Self> {
        let words = Vec::from_iter(text.split_whitespace());
        let pairs = words.iter().filter_map(|word| word.split_once('='));
        let values: HashMap<String, String> =
            pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let dtype =
            DType::ALL.iter().copied().find(|dtype| words.contains(&dtype.name())).unwrap_or(DType::F32);
        let kernel = find_kernel(words.first().ok_or("a case is empty")?, dtype, &values)?;

        let parameters = kernel.parameters()?;
        let named = |parameter: &Parameter| -> Option<Vec<usize>> {
            let shape = parameter.axes().iter().map(|axis| values.get(axis)?.parse().ok());
            shape.collect::<Option<_>>().filter(|_| parameter.role() != Role::Scalar)
        };
        let named = Vec::from_iter(parameters.iter().map(named));
        let known =
            Vec::from_iter(named.iter().map(|shape| shape.as_deref().map_or(Known::nothing(), Known::shape)));
        let operand = |(parameter, shape): (&Parameter, Option<Vec<usize>>)| match (parameter.role(), shape) {
            (Role::Scalar, _) => Ok(None),
            (_, None) => Err(format!("`{text}` leaves the shape of `{}` open", parameter.name()).into()),
            (_, Some(shape)) => {
                let is_turned = words.contains(&format!("^{}", parameter.name()).as_str());
                Operand::new(device, parameter.dtype(), shape, is_turned).map(Some)
            }
        };
        let tensors =
            parameters.iter().zip(kernel.infer_shapes(&known)?).map(operand).collect::<Outcome<_>>()?;
        Ok(Self { kernel, device: device.clone(), values, tensors })
    }

    /// Gives the inputs random elements. Lengths are as long as can be, and other `i64`s are small indices.
    pub(crate) fn fill(&mut self) -> Outcome {
        let mut random = fastrand::Rng::with_seed(1);
        for (parameter, operand) in self.kernel.parameters()?.iter().zip(&mut self.tensors) {
            let Some(Operand { memory, .. }) = operand else { continue };
            let element = |_| match (parameter.dtype(), 2.0 * random.f32() - 1.0) {
                (DType::F16, value) => f16::from_f32(value).to_ne_bytes().to_vec(),
                (DType::BF16, value) => bf16::from_f32(value).to_ne_bytes().to_vec(),
                (DType::F32, value) => value.to_ne_bytes().to_vec(),
                (DType::F64, value) => f64::from(value).to_ne_bytes().to_vec(),
                (DType::I64, _) if parameter.name() == "lengths" => {
                    i64::from(i32::MAX).to_ne_bytes().to_vec()
                }
                (DType::I64, _) => random.i64(0..256).to_ne_bytes().to_vec(),
                (DType::E8M0, _) => vec![random.u8(120..124)],
                _ => vec![random.u8(..) & 0xB7],
            };
            let period = Vec::from_iter((0..PERIOD.min(memory.len())).flat_map(element));
            memory.copy_from_slice(
                &period.repeat(memory.len().div_ceil(period.len().max(1)))[..memory.len()],
            )?;
        }
        Ok(())
    }

    /// They are for methods that leave their arguments as they are.
    pub(crate) fn args(&mut self) -> Outcome<Vec<Arg<'_>>> {
        let mut args = Vec::new();
        for (parameter, operand) in self.kernel.parameters()?.iter().zip(&mut self.tensors) {
            let (dtype, value) = (parameter.dtype(), self.values.get(parameter.name()));
            args.push(match operand {
                Some(Operand { memory, shape, strides }) => {
                    let address = memory.view_mut().as_mut_ptr();
                    // SAFETY: the strides are dense, the memory is as large as they reach, and it is borrowed exclusively.
                    unsafe { Arg::from_raw_parts(&self.device, address, dtype, shape, strides, true) }
                }
                None if dtype == DType::I64 => Arg::scalar(value.map_or(Ok(1_i64), |text| text.parse())?),
                None => Arg::scalar(value.map_or(Ok(0.125_f32), |text| text.parse())?),
            });
        }
        Ok(args)
    }
}

fn find_kernel(name: &str, dtype: DType, values: &HashMap<String, String>) -> Outcome<Kernel> {
    let Some(entry) = catalogue::entries().iter().find(|entry| entry.name() == name) else {
        return Ok(kernels::find(name).ok_or_else(|| format!("there is no kernel `{name}`"))?);
    };
    let suitable = entry.dtypes().filter(|dtypes| dtypes[0] == dtype);
    let dtypes = suitable
        .max_by_key(|dtypes| dtypes.iter().filter(|&&other| other == dtype || other == DType::F32).count());
    let constants = entry.parameters().iter().filter(|parameter| parameter.kind() == Kind::Constant);
    let flags = constants
        .map(|constant| Value::Bool(values.get(constant.name()).is_some_and(|value| value == "true")));
    Ok(entry
        .kernel(dtypes.ok_or_else(|| format!("`{name}` does not take {dtype}"))?, &Vec::from_iter(flags))?)
}

impl Operand {
    fn new(device: &Device, dtype: DType, shape: Vec<usize>, is_turned: bool) -> Outcome<Self> {
        let mut order = Vec::from_iter(0..shape.len());
        if is_turned && shape.len() >= 2 {
            order[usize::from(shape.len() > 2)..].rotate_left(1);
        }
        let (mut strides, mut count) = (vec![0; shape.len()], 1_usize);
        for dimension in order.into_iter().rev() {
            strides[dimension] = count.cast_signed();
            count = count
                .checked_mul(shape[dimension])
                .filter(|count| *count < 1 << 48)
                .ok_or("a tensor is too large")?;
        }
        Ok(Self {
            memory: Tensor::zeros(device, [(count * dtype.bits() as usize).div_ceil(8)])?,
            shape,
            strides,
        })
    }
}
