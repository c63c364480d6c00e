//! Ranking and pins.

use tegula::prelude::*;
use tegula::{Arg, ErrorKind, Pins, Result};
use tegula_sim::Options;
use tegula_testing::simulated;

use super::{Product, pins, product_kernel};
use crate::common::{device, devices};

#[kernel]
fn two_nests(x: &[f32; n], y: &mut [f32; n], z: &mut [f32; n]) {
    parallel(n, |i| y.store(i, x.load(i) + 1.0));
    parallel(n, |i| z.store(i, y.load(i + 1) * 2.0));
}

#[test]
fn plans_are_distinct_ranked_and_right() -> Result<()> {
    for device in devices().filter(|device| device.name() != "reference") {
        let (kernel, mut product) =
            (product_kernel::<f16>(), Product::new(&device, [40, 72, 56], f16::from_f32)?);
        let plans = kernel.plans(&product.args(), 12)?;
        assert!(plans.len() > 4 && plans.is_sorted_by_key(|plan| plan.estimate()));
        assert!(plans[0].estimate() <= kernel.plan(&product.args())?.estimate());
        for (place, plan) in plans.iter().enumerate() {
            assert!(plans[..place].iter().all(|earlier| earlier.pins() != plan.pins()));
        }
        for plan in plans.iter().step_by(5) {
            let pinned = kernel.pinned(plan.pins());
            assert_eq!(pinned.plan(&product.args())?.parts(), plan.parts());
            product.check(&pinned)?;
        }
    }
    Ok(())
}

#[test]
fn the_model_counts_edges_traffic_and_waves() -> Result<()> {
    let cases = [
        ("cpu", [6, 256, 256], "lanes.k=n tile.k=6x2", "lanes.k=n tile.k=5x2"),
        ("cpu", [512; 3], "tile.k=6x2", "tile.k=1x1"),
        ("cpu", [512; 3], "block.m=512", "block.m=6"),
        ("sm_90", [1024; 3], "block.m=128 block.n=64", "block.m=128 block.n=256"),
        ("sm_90", [1024; 3], "block.m=128 block.n=64", "block.m=16 block.n=16"),
        ("sm_80", [1024; 3], "block.k=32 stages=3", "block.k=32 stages=2"),
    ];
    for (name, [m, k, n], better, worse) in cases {
        let Some(mut device) = device(name) else { continue };
        if name == "sm_90" {
            device = simulated(Options { multiprocessors: 132, ..Options::sm_90() });
        }
        let (a, b) = (Tensor::<f16>::zeros(&device, [m, k])?, Tensor::<f16>::zeros(&device, [k, n])?);
        let mut c = Tensor::<f32>::zeros(&device, [m, n])?;
        let args = [Arg::input(&a), Arg::input(&b), Arg::output(&mut c)];
        let estimate =
            |text| product_kernel::<f16>().pinned(&pins(text)).plan(&args).map(|plan| plan.estimate());
        assert!(estimate(better)? < estimate(worse)?, "{better} against {worse} on {name}");
    }
    Ok(())
}

#[test]
fn pins_are_followed() -> Result<()> {
    let cases = [
        ("cpu", "block.m=7 block.n=24 block.k=50 lanes.k=n tile.k=3x2 threads=1", "tile of 3 x 2 vectors"),
        ("cpu", "lanes.k=m pack.k=none prefetch=false stream=true", "product, lanes along m"),
        ("cpu", "lanes.k=k tile.k=3x2", "3 of"),
        ("sm_80", "block.m=32 block.n=64 block.k=32 threads=128 stages=3", "32×64×32 product"),
        ("sm_90", "block.m=128 block.n=32 block.k=64 threads=256 stages=2", "by TMA, in 2 ×"),
    ];
    for (name, text, explained) in cases {
        let Some(device) = device(name) else { continue };
        let mut product = Product::new(&device, [70, 264, 72], f16::from_f32)?;
        let kernel = product_kernel::<f16>().pinned(&pins(text));
        let (plan, explanation) = (kernel.plan(&product.args())?, kernel.explain(&product.args())?);
        assert!(pins(text).iter().all(|(part, value)| plan.parts().get(part) == Some(value)), "{plan}");
        assert!(
            explanation.plan().contains(explained) && explanation.plan().contains("pinned: "),
            "{explanation}"
        );
        product.check(&kernel)?;
        assert!(product_kernel::<f16>().plan(&product.args())?.pins().is_empty());
    }
    Ok(())
}

#[test]
fn an_illegal_pin_says_why_and_nothing_is_written() -> Result<()> {
    let cases = [
        ("cpu", "block.m=0", "a block has from 1 to"),
        ("cpu", "block.m=18446744073709551615", "a block has from 1 to"),
        ("cpu", "block.m=big", "it must be a whole number"),
        ("cpu", "block.q=8", "no such part"),
        ("cpu", "stages=3", "threads=all"),
        ("cpu", "threads=0", "at least 1"),
        ("cpu", "tile.k=8x8", "64 totals and 2 operands do not fit"),
        ("cpu", "tile.k=0x2", "no empty side"),
        ("cpu", "lanes.k=z", "only along `k`, `m`, `n`"),
        ("cpu", "pack.k=all", "`none`, `lanes`, `rows` or `both`"),
        ("sm_90", "block.m=48", "powers of two"),
        ("sm_90", "threads=96", "a power of two from 32 to 512"),
        ("sm_90", "threads=64", "128 or 256 threads"),
        ("sm_90", "block.m=512 block.n=512", "tiles would not fit"),
        ("sm_90", "stages=1", "from 2 to 8 stages"),
        ("sm_90", "block.m=128 block.n=256 block.k=64 stages=8", "bytes of shared memory"),
        ("sm_80", "stages=5", "from 2 to 4 stages"),
    ];
    for (name, text, why) in cases {
        let Some(device) = device(name) else { continue };
        let ones = Tensor::from_slice(&device, &vec![f16::ONE; 512 * 512], [512, 512])?;
        let mut c = Tensor::<f32>::zeros(&device, [512, 512])?;
        let mut args = [Arg::input(&ones), Arg::input(&ones), Arg::output(&mut c)];
        let kernel = product_kernel::<f16>().pinned(&pins(text));
        for error in [kernel.launch(&mut args).unwrap_err(), kernel.tune(&args).unwrap_err()] {
            assert!(
                error.kind() == ErrorKind::Argument && error.to_string().contains(why),
                "{text}: {error}"
            );
        }
        assert_eq!(c.view().select(0, 0)?.to_vec()?, [0.0; 512]);
    }
    Ok(())
}

#[test]
fn a_pin_holds_in_every_nest_unless_it_names_one() -> Result<()> {
    for device in devices().filter(|device| device.name() != "reference") {
        let x = Tensor::from_slice(&device, &[1.0_f32; 300], [300])?;
        let (mut y, mut z) = (Tensor::<f32>::zeros(&device, [300])?, Tensor::<f32>::zeros(&device, [300])?);
        let mut args = [Arg::input(&x), Arg::output(&mut y), Arg::output(&mut z)];
        let kernel = two_nests_kernel().pinned(&Pins::new().block("n", 32)).pinned(&pins("block.n@z=128"));
        for plan in kernel.plans(&args, 8)? {
            assert_eq!(
                ["block.n@y", "block.n@z"].map(|part| plan.parts().get(part)),
                [Some("32"), Some("128")]
            );
        }
        kernel.launch(&mut args)?;
        assert_eq!(z.to_vec()?, [&[4.0; 299][..], &[0.0]].concat());
    }
    Ok(())
}

#[test]
fn a_huge_block_makes_no_more_code() -> Result<()> {
    #[kernel]
    fn scale(x: &[f32; (m, n)], y: &mut [f32; (m, n)]) {
        parallel((m, n), |at| y.store(at, x.load(at) * 2.0));
    }

    for device in devices().filter(|device| device.name() != "reference") {
        let (x, mut y) =
            (Tensor::<f32>::zeros(&device, [5, 70_001])?, Tensor::<f32>::zeros(&device, [5, 70_002])?);
        let mut padded = y.view_mut().slice(1, ..70_001)?;
        let args = [Arg::input(&x), Arg::output(&mut padded)];
        let lines = |length| -> Result<usize> {
            let explanation =
                scale_kernel().pinned(&Pins::new().block("m", 4).block("n", length)).explain(&args)?;
            Ok(explanation.assembly().map_or(0, |code| code.lines().count()))
        };
        assert!(lines(65_536)? < 8 * lines(256)?);
    }
    Ok(())
}

#[test]
fn pins_are_read_and_written_as_text() {
    let built = Pins::new().stages(3).block("m", 64).set("tile.k", "6x2");
    assert_eq!(built.to_string(), "block.m=64 stages=3 tile.k=6x2");
    assert_eq!(pins(" tile.k=6x2,stages=3\nblock.m=64"), built);
    for text in ["block.m", "=3", "stages=", "stages=2 stages=3"] {
        assert_eq!(text.parse::<Pins>().unwrap_err().kind(), ErrorKind::Argument, "{text}");
    }
}
