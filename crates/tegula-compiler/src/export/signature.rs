//! What a kernel asks of its arguments, apart from its body.

use cranelift_entity::EntityRef;
use tegula_bundle::{Parameter, Requirement, Role, Signature, Step, Type};
use tegula_ir::binding::inner_extents;
use tegula_ir::{DType, Kernel, OpKind, Param, TensorRole};

use super::Script;

pub(super) fn of(kernel: &Kernel) -> Signature {
    let shapes = kernel.tensors.values().flat_map(|tensor| tensor.shape.iter().copied());
    let conditions = kernel.requirements.iter().map(|needed| needed.condition);
    let mut script = Script::default();
    let wanted = shapes.chain(conditions).chain(inner_extents(kernel));
    let values = script.import(kernel, wanted, |script, input| match *input {
        OpKind::Extent(extent) => script.give(Step::Extent(extent.index()), DType::I64),
        OpKind::Argument(scalar) => {
            let place = kernel.params.iter().take_while(|&&param| param != Param::Scalar(scalar)).count();
            script.give(Step::Scalar(place), kernel.scalars[scalar].dtype)
        }
        _ => unreachable!("the verifier allows only launch-uniform values here"),
    });

    let parameters = kernel.params.iter().map(|&param| match param {
        Param::Scalar(id) => {
            let scalar = &kernel.scalars[id];
            Parameter {
                name: scalar.name.clone(),
                role: Role::Scalar,
                dtype: Type(scalar.dtype),
                shape: Vec::new(),
            }
        }
        Param::Tensor(id) => {
            let tensor = &kernel.tensors[id];
            Parameter {
                name: tensor.name.clone(),
                role: if tensor.role == TensorRole::Input { Role::Input } else { Role::Output },
                dtype: Type(tensor.dtype),
                shape: tensor.shape.iter().map(|&length| values[length]).collect(),
            }
        }
    });
    let requirements = kernel.requirements.iter().map(|needed| Requirement {
        condition: values[needed.condition],
        message: needed.message.clone(),
        help: needed.help.clone(),
    });
    Signature {
        name: kernel.name.clone(),
        extents: kernel.extents.values().cloned().collect(),
        values: script.take_steps(),
        parameters: parameters.collect(),
        requirements: requirements.collect(),
        lengths: inner_extents(kernel).map(|length| values[length]).collect(),
    }
}
