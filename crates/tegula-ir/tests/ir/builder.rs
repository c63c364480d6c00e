//! The shape of what the builder makes, and the mistakes that only an untyped front end can make.

use tegula_ir::{
    Axis, BinaryOp, Builder, CompareOp, Cut, DType, DiagnosticKind, Division, Elementwise, MathFn, OpKind,
    ReduceOp, Span, TensorId, TensorRole, UnaryOp, Value,
};

/// A builder with an input `x: f32[n]`, an output `y: f32[n]`, and a scalar of three types.
struct Setup {
    builder: Builder,
    n: Axis,
    x: TensorId,
    y: TensorId,
    float: Value,
    integer: Value,
    flag: Value,
}

fn setup() -> Setup {
    let mut builder = Builder::new("test");
    let n = builder.extent("n");
    let shape = [builder.len(n)];
    let x = builder.tensor("x", DType::F32, TensorRole::Input, &shape);
    let y = builder.tensor("y", DType::F32, TensorRole::Output, &shape);
    let [float, integer, flag] =
        [DType::F32, DType::I32, DType::Bool].map(|dtype| builder.scalar(dtype.name(), dtype));
    Setup { builder, n, x, y, float, integer, flag }
}

#[track_caller]
fn assert_refused<T>(message: &str, mistake: impl FnOnce(&mut Setup) -> T) {
    let mut setup = setup();
    mistake(&mut setup);
    let diagnostic = setup.builder.finish().expect_err("the kernel should be refused");
    assert_eq!((diagnostic.kind, diagnostic.message.as_str()), (DiagnosticKind::Kernel, message));
}

#[test]
fn launch_uniform_values_are_made_once_at_the_top_level() {
    let Setup { mut builder, n, float, .. } = setup();
    builder.open_parallel(&[n.into()]);
    let inside = builder.binary(BinaryOp::Mul, float, float);
    builder.close_parallel();
    assert_eq!(builder.binary(BinaryOp::Mul, float, float), inside);
    let len = builder.len(n);
    let kernel = builder.finish().unwrap();
    assert!(kernel.body.ops.iter().any(|&op| kernel.ops[op].results[..] == [inside]));
    assert!(matches!(kernel.definition(len), Some(OpKind::Extent(_))));
}

#[test]
fn a_value_is_reused_only_while_it_is_in_scope_and_a_load_never() {
    let Setup { mut builder, n, y, flag, .. } = setup();
    builder.open_if(flag);
    let inside = builder.index(n);
    assert_eq!(builder.index(n), inside);
    assert_ne!(builder.load(y, &[n.into()], None, None), builder.load(y, &[n.into()], None, None));
    builder.close_when();
    assert_ne!(builder.index(n), inside);
    builder.finish().unwrap();
}

#[test]
fn operands_of_the_wrong_type() {
    assert_refused("`+` takes one element type, but was given `f32` and `i32`", |it| {
        it.builder.binary(BinaryOp::Add, it.float, it.integer)
    });
    assert_refused("`select` takes one element type, but was given `f32` and `i32`", |it| {
        it.builder.select(it.flag, it.float, it.integer)
    });
    assert_refused("`exp` takes floats, not `i32`", |it| {
        it.builder.map(Elementwise::Math(MathFn::Exp), &[it.integer])
    });
    assert_refused("`!` takes integers or `bool`, not `f32`", |it| it.builder.unary(UnaryOp::Not, it.float));
    assert_refused("`lt` takes integers or floats, not `bool`", |it| {
        it.builder.compare(CompareOp::Lt, it.flag, it.flag)
    });
    assert_refused("`div_ceil` takes integers, not `f32`", |it| {
        it.builder.divide(Division::DivCeil, it.float, it.float)
    });
    assert_refused("`any` takes `bool`, not `f32`", |it| it.builder.reduce(ReduceOp::Any, it.float, &[]));
    assert_refused("`mean` takes floats, not `i32`", |it| it.builder.mean(it.integer, &[]));
    assert_refused("`mma` accumulates products of `f32` in `f32`, not `i32`", |it| {
        it.builder.mma(it.float, it.float, it.integer)
    });
    assert_refused("a condition must be `bool`, not `i32`", |it| it.builder.open_if(it.integer));
    assert_refused("the extent of an axis must be an integer, not `f32`", |it| it.builder.axis(it.float));
}

#[test]
fn literals_that_the_type_cannot_hold() {
    assert_refused("the literal 256 does not fit in `u8`", |it| it.builder.literal(256_i64, DType::U8));
    assert_refused("the literal 2 does not fit in `bool`", |it| it.builder.literal(2_i64, DType::Bool));
    assert_refused("a float literal cannot be used as `i32`", |it| it.builder.literal(1.0_f64, DType::I32));
}

#[test]
fn wrong_accesses() {
    assert_refused("`x` is an input, so it cannot be written", |it| {
        it.builder.store(it.x, &[it.n.into()], it.float, None)
    });
    assert_refused("`y` holds `f32`, but the value is `i32`", |it| {
        it.builder.store(it.y, &[it.n.into()], it.integer, None)
    });
    assert_refused("`x` holds `f32`, but the fill is `i32`", |it| {
        it.builder.load(it.x, &[it.n.into()], None, Some(it.integer))
    });
    assert_refused("a mask must be `bool`, not `f32`", |it| {
        it.builder.load(it.x, &[it.n.into()], Some(it.float), None)
    });
    assert_refused("an index must be an integer, not `bool`", |it| {
        it.builder.load(it.x, &[it.flag.into()], None, None)
    });
}

#[test]
fn wrong_numbers_of_things() {
    assert_refused("`mul_add` takes 3 operands, not 0", |it| it.builder.map(Elementwise::MulAdd, &[]));
    assert_refused("`argmax` takes one axis, not 0", |it| it.builder.reduce(ReduceOp::ArgMax, it.float, &[]));
    assert_refused("`parallel` needs at least one span", |it| it.builder.open_parallel(&[]));
    assert_refused("a scan takes a sum, a product, a maximum or a minimum", |it| {
        it.builder.scan(ReduceOp::ArgMax, it.float, it.n, false)
    });
    assert_refused("the index of `n` (line 0) is a single position, not an axis", |it| {
        let steps = it.builder.open_parallel(&[Span { cut: Cut::Each, ..it.n.into() }]);
        it.builder.zeros(DType::F32, &steps)
    });
}

#[test]
fn wrong_signatures() {
    assert_refused("`n` already names a parameter or an axis", |it| it.builder.scalar("n", DType::F32));
    assert_refused("`x` already names a parameter or an axis", |it| it.builder.extent("x"));
    assert_refused("no argument gives the extent of `m`", |it| it.builder.extent("m"));
}

#[test]
fn regions_that_do_not_match() {
    assert_refused("the initial carry gives `(f32)`, but the body of `serial` gives `(f32, i32)`", |it| {
        it.builder.open_serial(it.n.into(), &[it.float]);
        it.builder.close_serial(&[it.float, it.integer])
    });
    assert_refused("the first arm gives `(f32)`, but the second arm gives `(i32)`", |it| {
        it.builder.open_if(it.flag);
        it.builder.open_else(&[it.float]);
        it.builder.close_branch(&[it.integer])
    });
    assert_refused("this region was left before its end", |it| it.builder.open_if(it.flag));
    let unbalanced = "this ends a region that is not the innermost open one";
    assert_refused(unbalanced, |it| it.builder.close_parallel());
    assert_refused(unbalanced, |it| it.builder.close_when());
    assert_refused(unbalanced, |it| {
        it.builder.open_parallel(&[it.n.into()]);
        it.builder.close_serial(&[])
    });
}

#[test]
fn poison_goes_anywhere_and_the_first_mistake_is_kept() {
    assert_refused("`sqrt` takes floats, not `bool`", |Setup { builder, flag, y, .. }| {
        let poison = builder.unary(UnaryOp::Sqrt, *flag);
        assert_eq!(builder.dtype(poison), None);
        let axis = builder.axis(poison);
        let (block, carry) = builder.open_serial(axis.into(), &[poison, poison]);
        builder.store(*y, &[block.into()], carry[1], Some(poison));
        assert_eq!(builder.close_serial(&carry).len(), 2);
    });
}
