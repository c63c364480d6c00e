//! The catalogue, held to the kernels that it describes.

use tegula::DType::{BF16, Bool, F16, F32, F64, I32, I64};
use tegula::{ErrorKind, Role};
use tegula_kernels::catalogue::{Entry, Kind, Parameter, Value, entries, find};

fn default_constants(entry: &Entry) -> Vec<Value> {
    let constants = entry.parameters().iter().filter(|parameter| parameter.kind() == Kind::Constant);
    constants.map(|constant| constant.default().unwrap()).collect()
}

#[test]
fn every_entry_describes_its_kernels() {
    for entry in entries() {
        assert!(std::ptr::eq(find(entry.name()).unwrap(), entry), "`{}` is listed twice", entry.name());
        assert!(!entry.summary().is_empty() && !entry.group().is_empty());
        for dtypes in entry.dtypes() {
            let kernel = entry.kernel(dtypes, &default_constants(entry)).unwrap();
            assert_eq!(kernel.name().unwrap(), entry.name());
            let launched = entry.parameters().iter().enumerate().filter_map(|(place, listed)| {
                let role = match listed.kind() {
                    Kind::Input => Role::Input,
                    Kind::Output => Role::Output,
                    Kind::Scalar => Role::Scalar,
                    _ => return None,
                };
                Some((listed.name(), role, listed.dtype().unwrap_or_else(|| dtypes[place])))
            });
            let traced =
                kernel.parameters().unwrap().iter().map(|each| (each.name(), each.role(), each.dtype()));
            assert_eq!(launched.collect::<Vec<_>>(), traced.collect::<Vec<_>>());
        }
    }
    assert!(find("matmul_kernel").is_none());
}

#[test]
fn the_manual_lists_every_kernel_with_its_parameters() {
    let manual = include_str!("../../../../docs/library.md");
    for entry in entries() {
        let names: Vec<&str> = entry.parameters().iter().map(Parameter::name).collect();
        let signature = format!("`{}({})`", entry.name(), names.join(", "));
        assert!(manual.contains(&signature), "docs/library.md lacks {signature}");
    }
}

#[test]
fn inputs_decide_the_types_of_outputs() {
    let inferred = |name, known: &[_]| find(name).unwrap().infer_dtypes(known).unwrap();
    assert_eq!(inferred("matmul", &[Some(F64), None, None]), [F64; 3]);
    assert_eq!(inferred("argmax", &[Some(BF16), None]), [BF16, I64]);
    assert_eq!(inferred("masked_softmax", &[Some(F16), Some(Bool), None]), [F16, Bool, F16]);
    assert_eq!(inferred("cast", &[Some(F32), Some(I32)]), [F32, I32]);
}

#[test]
fn unsuitable_types_and_values_are_explained() {
    let message = |error: tegula::Error| {
        assert_eq!(error.kind(), ErrorKind::Argument);
        error.message().to_owned()
    };
    let kernel = |name, dtypes: &[_], constants: &[_]| {
        message(find(name).unwrap().kernel(dtypes, constants).unwrap_err())
    };
    assert_eq!(kernel("add", &[I32; 3], &[]), "`add`: `a` must be f16, bf16 or f32, but it is i32");
    assert_eq!(kernel("add", &[F32, F16, F32], &[]), "`add`: `b` must be f32 when `a` is f32, but it is f16");
    assert_eq!(kernel("argmax", &[F32, I32], &[]), "`argmax`: `y` must be i64, but it is i32");
    assert_eq!(kernel("add", &[F32; 2], &[]), "`add`: expected the types of 3 tensors, but got 2");
    assert_eq!(kernel("attention", &[F32; 4], &[]), "`attention`: the number of constants must be 1, not 0");
    assert!(
        kernel("attention", &[F32; 4], &[Value::Float(1.0)]).contains("`causal` is a constant of type bool")
    );

    let open = find("cast").unwrap().infer_dtypes(&[Some(F32), None]).unwrap_err();
    assert_eq!(message(open), "`cast`: the other arguments do not decide the type of `y`");
    let eps = find("rms_norm").unwrap().parameters()[3];
    assert_eq!(eps.default(), Some(Value::Float(1e-5)));
    assert!(message(eps.argument(Value::Bool(true)).unwrap_err()).contains("`eps` is a scalar of type f32"));
}
