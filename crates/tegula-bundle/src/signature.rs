//! Turns a signature back into a kernel with no work in it, so that a bundle's launch makes the same checks as any.

use tegula_ir::{
    AxisDef, AxisOrigin, AxisSet, DType, Kernel, Location, OpKind, Param, Requirement, Scalar, ScalarDef,
    TensorDef, TensorRole,
};

use crate::{Role, Signature, Step};

impl Signature {
    /// The signature must be that of a bundle that has been read.
    pub fn to_kernel(&self) -> Kernel {
        let mut kernel = Kernel { name: self.name.clone(), ..Kernel::default() };
        let extents = Vec::from_iter(self.extents.iter().map(|name| kernel.extents.push(name.clone())));
        let scalars = Vec::from_iter(self.parameters.iter().map(|parameter| {
            let definition = ScalarDef { name: parameter.name.clone(), dtype: parameter.dtype.0 };
            (parameter.role == Role::Scalar).then(|| kernel.scalars.push(definition))
        }));

        let mut values = Vec::new();
        for step in &self.values {
            let (kind, dtype) = match *step {
                Step::Constant(dtype, bits) => (OpKind::Constant(Scalar::from_bits(dtype.0, bits)), dtype.0),
                Step::Extent(extent) => (OpKind::Extent(extents[extent]), DType::I64),
                Step::Scalar(number) if let Some(scalar) = scalars[number] => {
                    (OpKind::Argument(scalar), kernel.scalars[scalar].dtype)
                }
                Step::Apply(op, ref operands) => {
                    let dtype = op.0.result_dtype(kernel.dtype(values[operands[operands.len() - 1]]));
                    (OpKind::Map(op.0, operands.iter().map(|&value| values[value]).collect()), dtype)
                }
                _ => continue,
            };
            values.push(define(&mut kernel, kind, dtype));
        }

        for (parameter, scalar) in self.parameters.iter().zip(scalars) {
            let tensor = || TensorDef {
                name: parameter.name.clone(),
                dtype: parameter.dtype.0,
                role: if parameter.role == Role::Output { TensorRole::Output } else { TensorRole::Input },
                shape: parameter.shape.iter().map(|&length| values[length]).collect(),
                location: Location::default(),
            };
            kernel
                .params
                .push(scalar.map_or_else(|| Param::Tensor(kernel.tensors.push(tensor())), Param::Scalar));
        }
        kernel.requirements.extend(self.requirements.iter().map(|needed| Requirement {
            condition: values[needed.condition],
            message: needed.message.clone(),
            help: needed.help.clone(),
            location: Location::default(),
        }));
        let start = define(&mut kernel, OpKind::Constant(0_i64.into()), DType::I64);
        for &length in &self.lengths {
            let (end, origin) = (values[length], AxisOrigin::Whole);
            kernel.axes.push(AxisDef {
                name: Default::default(),
                start,
                end,
                origin,
                location: Location::default(),
            });
        }
        kernel
    }
}

fn define(kernel: &mut Kernel, kind: OpKind, dtype: DType) -> tegula_ir::Value {
    let op = kernel.add_op(kind, [(dtype, AxisSet::new())], Location::default());
    kernel.body.ops.push(op);
    kernel.ops[op].results[0]
}
