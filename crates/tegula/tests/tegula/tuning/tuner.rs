//! The search for a faster plan. No test depends on which plan wins, or on how long anything takes.

use std::ops::ControlFlow;
use std::time::Duration;

use tegula::prelude::*;
use tegula::{Arg, Pins, Result, TuneOptions};

use super::{Product, pins, product_kernel};
use crate::common::device;

fn unhurried<'a>() -> TuneOptions<'a> {
    TuneOptions::new().budget(Duration::MAX)
}

#[test]
fn the_winner_keeps_the_pins_and_applies_to_these_shapes_only() -> Result<()> {
    // Few parts are left open, so that the search ends by itself.
    let cases = [
        ("cpu", "lanes.k=n block.m=12 block.n=32 block.k=64 panel.k=32 tile.k=6x2 threads=1 stream=false"),
        ("sm_80", "block.m=32 block.n=32 block.k=32 threads=128"),
        ("cuda", "block.m=32 block.n=32 block.k=32"),
    ];
    for (name, fixed) in cases {
        let Some(device) = device(name) else { continue };
        let (kernel, mut reports) = (product_kernel::<f16>().pinned(&pins(fixed)), Vec::new());
        let mut product = Product::new(&device, [24, 128, 32], f16::from_f32)?;
        let options = unhurried().progress(|tuning| {
            reports.push(tuning.measured());
            ControlFlow::Continue(())
        });
        let tuning = kernel.tune_with(&product.args(), options)?;
        assert_eq!(product.c.to_vec()?, [0.0; 24 * 32]);
        assert_eq!(reports, Vec::from_iter(1..=tuning.measured()));
        assert!(tuning.rejected() == 0 && tuning.time() <= tuning.default_time(), "{tuning}");
        assert!(
            name == "cpu" || tuning.measured() > 1 || tuning.to_string().contains("near the floor"),
            "{tuning}"
        );

        let followed = kernel.clone().plan(&product.args())?;
        assert_eq!(*followed.pins(), pins(&format!("{fixed} {}", tuning.pins())));
        assert!(kernel.explain(&product.args())?.plan().contains("the plan from tuning"));
        product.check(&kernel)?;
        let mut other = Product::new(&device, [23, 128, 32], f16::from_f32)?;
        assert!(!kernel.explain(&other.args())?.plan().contains("the plan from tuning"));
    }
    Ok(())
}

#[test]
fn a_plan_with_another_result_is_rejected_and_stopping_changes_nothing() -> Result<()> {
    /// It breaks the promise that any blocking will do.
    #[kernel]
    fn count_blocks(x: &[f32; n], y: &mut [f32; ()]) {
        let weighted = serial(n, zeros::<f32>(()), |total, i| total * 2.0 + x.load(i).exp().exp().sum(i));
        y.store((), weighted);
    }

    let Some(device) = device("cpu") else { return Ok(()) };
    let (x, mut y) = (Tensor::<f32>::zeros(&device, [8000])?, Tensor::<f32>::zeros(&device, [])?);
    let (args, mut last) = ([Arg::input(&x), Arg::output(&mut y)], String::new());
    let options = unhurried().progress(|tuning| {
        last = tuning.to_string();
        if tuning.rejected() > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let error = count_blocks_kernel().tune_with(&args, options).unwrap_err();
    assert!(error.message().contains("was stopped"), "{error}");
    assert!(last.contains("rejected") && last.contains("element 0 of `y` is"), "{last}");
    assert!(!count_blocks_kernel().explain(&args)?.plan().contains("tuning"));
    Ok(())
}

#[test]
fn without_a_budget_or_elements_the_default_plan_stays() -> Result<()> {
    for (name, shape) in [("cpu", [9, 9, 9]), ("cpu", [0, 9, 9]), ("reference", [2, 2, 2])] {
        let Some(device) = device(name) else { continue };
        let (kernel, mut product) =
            (product_kernel::<f32>().pinned(&Pins::new()), Product::new(&device, shape, f32::from)?);
        let tuning = kernel.tune_with(&product.args(), TuneOptions::new().budget(Duration::ZERO))?;
        assert!(tuning.measured() == 1 && tuning.pins().is_empty() && tuning.speedup() == 1.0, "{tuning}");
        product.check(&kernel)?;

        let error = device.record(|| kernel.tune(&product.args()).map(drop)).unwrap_err();
        assert!(error.message().contains("cannot be part of a graph"), "{error}");
        assert!(kernel.tune(&product.args()[..2]).is_err());
    }
    Ok(())
}
