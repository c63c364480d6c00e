//! The verifier notices each way in which a rewrite can break a kernel.

use tegula_ir::{AxisOrigin, AxisSet, DType, DiagnosticKind, Kernel, OpKind, Region, TensorRole, verify};

use super::sketch::{build, tile};

/// Its one loop holds an index, a load, a sum and a store.
fn sample() -> Kernel {
    build(|k| {
        let one = k.int(1);
        k.parallel([tile(k.n, 4)], |[j]| {
            let value = k.load(k.x, &[k.at(j)]) + one;
            k.builder().store(k.y, &[j.into(), one.value.into()], value.value, None);
        });
    })
    .unwrap()
}

fn loop_body(kernel: &mut Kernel) -> &mut Region {
    let the_loop = *kernel.body.ops.last().unwrap();
    kernel.ops[the_loop].kind.regions_mut().remove(0)
}

#[track_caller]
fn check(fault: &str, damage: impl FnOnce(&mut Kernel)) {
    let mut kernel = sample();
    damage(&mut kernel);
    let error = verify(&kernel).unwrap_err();
    assert_eq!(error.kind, DiagnosticKind::Internal);
    assert!(error.message.contains(fault), "{error}\n{kernel}");
}

#[test]
fn scopes() {
    check("before its definition", |kernel| loop_body(kernel).ops.swap(1, 2));
    check("out of scope", |kernel| {
        let store = loop_body(kernel).ops.pop().unwrap();
        kernel.body.ops.push(store);
    });
    check("(`n`)", |kernel| {
        let index = loop_body(kernel).ops.remove(0);
        kernel.body.ops.insert(0, index);
    });
    check("placed twice", |kernel| kernel.body.ops.push(kernel.body.ops[0]));
}

#[test]
fn types_and_axes() {
    let sum = |kernel: &mut Kernel| {
        let op = loop_body(kernel).ops[2];
        kernel.ops[op].results[0]
    };
    check("the results are", |kernel| {
        let sum = sum(kernel);
        kernel.values[sum].dtype = DType::F32;
    });
    check("the results are", |kernel| {
        let sum = sum(kernel);
        kernel.values[sum].axes = AxisSet::new();
    });
    check("an axis that the index lacks", |kernel| {
        let store = loop_body(kernel).ops[3];
        if let OpKind::Store { access, .. } = &mut kernel.ops[store].kind {
            access.index[0] = access.index[1];
        }
    });
    check("not a launch-uniform value", |kernel| {
        let sum = sum(kernel);
        kernel.tensors.values_mut().for_each(|tensor| tensor.shape[0] = sum);
    });
}

#[test]
fn signature_and_blocks() {
    check("an input is written", |kernel| {
        kernel.tensors.values_mut().for_each(|tensor| tensor.role = TensorRole::Input);
    });
    check("is passed 0 times", |kernel| _ = kernel.params.pop());
    check("no parameter binds the extent `k`", |kernel| _ = kernel.extents.push("k".to_owned()));
    check("pinned to no positions", |kernel| {
        if let Some(AxisOrigin::Block { pinned, .. }) =
            kernel.axes.values_mut().last().map(|axis| &mut axis.origin)
        {
            *pinned = Some(0);
        }
    });
}

#[test]
fn unreachable_entries_are_ignored() {
    let mut kernel = sample();
    kernel.body.ops.pop();
    assert_eq!(verify(&kernel), Ok(()));
}
