//! The text of a kernel, which is also its key in the compile cache.

use std::collections::HashSet;

use tegula_ir::{DType, Kernel, OpKind, ReduceOp, Scalar, Span, TensorRole};

use super::sketch::{Sketch, build, each, free, tile};

fn text(body: impl FnOnce(&Sketch)) -> String {
    build(body).unwrap().to_string()
}

fn row_sums(k: &Sketch) {
    k.parallel([free(k.m)], |[row]| {
        let init = k.builder().zeros(DType::I64, &[row]);
        let (block, carry) = k.builder().open_serial(Span { reverse: true, ..tile(k.n, 8) }, &[init]);
        let elements = k.load(k.x, &[k.at(row), k.at(block)]);
        let sum = k.emit(|builder| builder.reduce(ReduceOp::Sum, elements.value, &[block]));
        let next = sum + k.emit(|_| carry[0]);
        let zero = k.int(0).value;
        let total = k.builder().close_serial(&[next.value])[0];
        k.builder().store(k.y, &[row.into(), zero.into()], total, None);
    });
}

#[test]
fn a_kernel_reads_in_the_users_names() {
    let expected = "\
kernel sketch<m, n>(@x, @y, s, t) {
  input @x: i64[%0, %2]
  output @y: i64[%1, %1]
  scalar s: i64
  scalar t: i64
  %0: i64 = extent m
  %1: i64 = constant 0
  %2: i64 = extent n
  %3: i64 = argument s
  %4: i64 = argument t
  axis m = %1..%0, whole
  parallel m.1 = %5..%6 #%7 of m {
    %8: i64(m.1) = broadcast %1
    axis n = %1..%2, whole
    %9: i64(m.1) = serial n.1 = %10..%11 #%12 of n by 8 reversed, carry %13 from %8 {
      %14: i64(m.1) = index m.1
      %15: i64(n.1) = index n.1
      %16: i64(m.1, n.1) = load @x[%14, %15]
      %17: i64(m.1) = reduce sum %16 over (n.1)
      %18: i64(m.1) = add %17, %13
      yield %18
    }
    %19: i64(m.1) = index m.1
    store %9 to @y[%19, %1]
  }
}
";
    assert_eq!(text(row_sums), expected);
}

#[test]
fn locations_and_unreachable_operations_do_not_show() {
    let mut kernel = build(|k| row_sums(k.on_line(99))).unwrap();
    kernel.add_op(OpKind::Constant(7.into()), [(DType::I32, Default::default())], Default::default());
    assert_eq!(kernel.to_string(), text(row_sums));
}

#[test]
fn every_difference_in_meaning_shows() {
    let constants: [Scalar; 8] = [
        0.0_f32.into(),
        (-0.0_f32).into(),
        0.0_f64.into(),
        f32::NAN.into(),
        f32::from_bits(f32::NAN.to_bits() + 1).into(),
        0.1_f64.into(),
        0.1_f64.next_up().into(),
        Scalar::from_bits(DType::BF16, 1),
    ];
    let mut texts = Vec::from(constants.map(|constant| text(|k| _ = k.builder().constant(constant))));
    for span in [free, each, |axis| tile(axis, 2), |axis| Span { reverse: true, ..free(axis) }] {
        texts.extend([text(|k| k.serial(span(k.m), |_| ())), text(|k| k.serial(span(k.n), |_| ()))]);
    }
    texts.push(text(|k| _ = k.at(k.n) + k.at(k.n)));
    texts.push(text(|k| _ = k.at(k.n) + k.at(k.alias(k.n))));
    let edits: [fn(&mut Kernel); 5] = [
        |_| (),
        |kernel| kernel.params.reverse(),
        |kernel| kernel.tensors.values_mut().for_each(|tensor| tensor.role = TensorRole::Output),
        |kernel| kernel.tensors.values_mut().for_each(|tensor| tensor.shape.reverse()),
        |kernel| kernel.requirements.clear(),
    ];
    for edit in edits {
        let body = |k: &Sketch| {
            let condition = k.scalars()[0].is_positive();
            k.builder().require(condition, "a positive `s`");
        };
        let mut kernel = build(body).unwrap();
        edit(&mut kernel);
        texts.push(kernel.to_string());
    }
    assert_eq!(texts.iter().collect::<HashSet<_>>().len(), texts.len());
}
