//! Bounding a proposal's saving, and judging what was built.
//!
//! The only times that a verdict here rests on differ a thousandfold.

use std::time::Duration;

use tegula::prelude::*;
use tegula::{Arg, Comparison, Decision, Gate, Graph, Result, Scenario, Verdict};

#[kernel]
fn fill(y: &mut [i64; n], value: i64) {
    parallel(n, |i| y.store(i, full(i, value)));
}

#[kernel]
fn increment(y: &mut [i64; n]) {
    parallel(n, |i| y.store(i, y.load(i) + 1));
}

#[kernel]
fn expect(x: &[i64; n], y: &mut [i64; n], value: i64) {
    parallel(n, |i| {
        debug_assert(x.load(i).eq(value), "a stage was fed other values than in the whole graph");
        y.store(i, x.load(i));
    });
}

#[kernel]
fn scale(x: &[f32; n], y: &mut [f32; n], factor: f32) {
    parallel(n, |i| y.store(i, x.load(i) * factor));
}

/// Copies, by a very long way round.
#[kernel]
fn dawdle(x: &[f32; n], y: &mut [f32; n], steps: i64) {
    let count = axis(steps);
    parallel(n, |i| {
        let detour = serial(count.each(), x.load(i), |value, _| (value * value + 1.0).sqrt());
        y.store(i, detour.lt(0.0).select(detour, x.load(i)));
    });
}

fn gate(threshold: Duration) -> Gate {
    Gate::new(threshold).rounds(6)
}

fn outcome(decision: &Decision) -> (Verdict, &str) {
    (decision.verdict(), decision.limiting().scenario())
}

#[test]
fn a_saving_counts_only_beyond_the_current_best() -> Result<()> {
    let old = Scenario::measured("decode", Duration::from_nanos(520_384), Duration::ZERO);
    let gate = Gate::new(Duration::from_micros(500));
    assert_eq!(gate.bound(std::slice::from_ref(&old))?.verdict(), Verdict::WorthTrying);
    let decision = gate.bound(&[old.already_saved(Duration::from_nanos(397_270))])?;
    assert_eq!((decision.verdict(), decision.limiting().saving()), (Verdict::Reject, 0.000_123_114));
    assert!(decision.to_string().contains("at most 0.123114 ms"), "{decision}");
    Ok(())
}

#[test]
fn the_worst_scenario_decides() -> Result<()> {
    for (savings, expected) in [
        ([(30, 1), (11, 1)], (Verdict::WorthTrying, "b")),
        ([(12, 3), (10, 0)], (Verdict::Inconclusive, "a")),
        ([(30, 1), (9, 1)], (Verdict::Inconclusive, "b")),
        ([(9, 9), (8, 1)], (Verdict::Reject, "b")),
    ] {
        let scenarios = ["a", "b"].into_iter().zip(savings).map(|(name, (saving, noise))| {
            Scenario::measured(name, Duration::from_micros(saving), Duration::from_micros(noise))
        });
        let decision = Gate::new(Duration::from_micros(430)).repeats(43).bound(&Vec::from_iter(scenarios))?;
        assert_eq!(outcome(&decision), expected, "{decision}");
    }
    Ok(())
}

#[test]
fn other_stages_are_fed_the_recorded_outputs_and_no_tensor_changes() -> Result<()> {
    for device in tegula_testing::devices() {
        let mut memory = Tensor::from_slice(&device, &[5; 12], [12])?;
        let (mut position, mut seen) =
            (Tensor::from_slice(&device, &[7], [1])?, Tensor::zeros(&device, [1])?);
        let graph = device.record(|| {
            let mut temporary = Tensor::zeros(&device, [5])?;
            let mut reused = memory.view_mut().slice(0, 3..)?.step_by(0, 2)?.flip(0)?;
            for value in [10, 20] {
                fill(&mut reused, value)?;
                increment(&mut reused)?;
                expect(&reused, &mut temporary, value + 1)?;
            }
            increment(&mut position)?;
            expect(&position, &mut seen, 8)
        })?;
        // Only the reference device checks the assertions.
        let proposals = ["fill", "increment", "fill#2", "increment#3", "expect"];
        for stage in proposals.into_iter().take(if device.name() == "reference" { 5 } else { 1 }) {
            let decision =
                gate(Duration::from_secs(3600)).remove(stage).bound(&[Scenario::recorded("a", &graph)])?;
            assert_eq!(outcome(&decision), (Verdict::Reject, "a"));
        }
        assert_eq!((memory.to_vec()?, position.to_vec()?, seen.to_vec()?), (vec![5; 12], vec![7], vec![0]));
    }
    Ok(())
}

/// `y = 2x`, with so many steps wasted on the way.
fn doubling(x: &Tensor<f32>, y: &mut Tensor<f32>, steps: Option<i64>) -> Result<Graph> {
    let mut copy = Tensor::zeros(x.device(), x.shape())?;
    x.device().record(|| match steps {
        Some(steps) => dawdle(x, &mut copy, steps).and_then(|()| scale(&copy, y, 2.0)),
        None => scale(x, y, 2.0),
    })
}

#[test]
fn each_kind_of_change_bounds_the_saving() -> Result<()> {
    let device = Device::cpu()?;
    let (x, mut y) = (Tensor::from_slice(&device, &[1.0; 16], [16])?, Tensor::zeros(&device, [16])?);
    let (slow, quick) = (doubling(&x, &mut y, Some(1 << 20))?, doubling(&x, &mut y, None)?);
    let scenarios = [Scenario::recorded("slow", &slow), Scenario::recorded("quick", &quick)];
    let gate = gate(Duration::from_millis(1)).rounds(9);
    for proposal in [
        gate.clone().remove("dawdle"),
        gate.clone().fuse("dawdle", "scale"),
        gate.clone().fuse("scale", "dawdle").speed_up("dawdle"),
    ] {
        let decision = proposal.bound(&scenarios)?;
        // A busy machine leaves it inconclusive.
        assert!(
            matches!(outcome(&decision), (Verdict::Reject | Verdict::Inconclusive, "quick")),
            "{decision}"
        );
        assert!(decision.findings()[0].saving() > 1e-3, "{decision}");
    }
    Ok(())
}

#[test]
fn what_was_built_must_be_faster() -> Result<()> {
    let device = Device::cpu()?;
    let (x, mut y) = (Tensor::from_slice(&device, &[1.0, f32::NAN], [2])?, Tensor::zeros(&device, [2])?);
    let (slow, quick) = (doubling(&x, &mut y, Some(1 << 19))?, doubling(&x, &mut y, None)?);
    let compare =
        |name, current, built| Comparison::new(name, current, built).output(Arg::input(&y), Arg::input(&y));
    let gate = gate(Duration::ZERO).rounds(15);
    assert_eq!(outcome(&gate.confirm(&[compare("won", &slow, &quick)])?), (Verdict::Accept, "won"));
    let decision = gate.confirm(&[compare("won", &slow, &quick), compare("lost", &quick, &slow)])?;
    assert_eq!((outcome(&decision), decision.limiting().difference()), ((Verdict::Reject, "lost"), None));
    Ok(())
}

#[test]
fn what_was_built_must_be_equal_and_complete() -> Result<()> {
    for device in tegula_testing::devices() {
        let x = Tensor::from_slice(&device, &[0.0, 1.0, 2.0], [3])?;
        let (mut y, mut other) = (Tensor::zeros(&device, [3])?, Tensor::zeros(&device, [3])?);
        let current = doubling(&x, &mut y, None)?;
        let wrong = device.record(|| scale(&x, &mut other, 3.0))?;
        let short =
            device.record(|| scale(&x.view().slice(0, ..2)?, &mut y.view_mut().slice(0, ..2)?, 2.0))?;
        current.replay()?;
        let decision = gate(Duration::ZERO).confirm(&[
            Comparison::new("wrong", &current, &wrong).output(Arg::input(&y), Arg::input(&other)),
            Comparison::new("short", &current, &short).output(Arg::input(&y), Arg::input(&y)),
        ])?;
        assert_eq!(outcome(&decision), (Verdict::Reject, "wrong"));
        let [wrong, short] = [0, 1].map(|place| decision.findings()[place].difference().unwrap());
        assert_eq!(wrong, "output 1 differs in 2 of its elements: at [1] it is 3.0, not 2.0");
        assert!(short.starts_with("output 1 differs in 1 of its elements: at [2]"), "{short}");
    }
    Ok(())
}

#[test]
fn slips_are_refused() -> Result<()> {
    let device = Device::reference()?;
    let (x, mut y) = (Tensor::zeros(&device, [2])?, Tensor::zeros(&device, [2])?);
    let graph = doubling(&x, &mut y, Some(1))?;
    let (gate, one) = (|| gate(Duration::ZERO), [Scenario::recorded("a", &graph)]);
    let compare = || Comparison::new("a", &graph, &graph);
    for (outcome, phrase) in [
        (gate().bound(&[]), "at least one scenario"),
        (gate().bound(&one), "names no stage"),
        (gate().remove("scal").bound(&one), "the stages are `dawdle`, `scale`"),
        (gate().remove("scale#2").bound(&one), "no scenario has a stage `scale#2`"),
        (gate().fuse("scale", "scale").bound(&one), "into itself"),
        (gate().fuse("scale", "dawdle").fuse("dawdle", "scale").bound(&one), "into itself"),
        (gate().repeats(0).bound(&one), "repeat count"),
        (gate().rounds(5).bound(&one), "at least 6 rounds"),
        (gate().bound(&[one[0].clone(), one[0].clone()]), "two scenarios are called `a`"),
        (gate().confirm(&[compare()]), "no output"),
        (gate().confirm(&[compare().output(Arg::input(&y), Arg::input(&x))]), "built graph never writes"),
        (gate().confirm(&[compare().output(Arg::input(&y), Arg::scalar(1))]), "not a pair of tensors"),
        (
            gate().confirm(&[compare().output(Arg::input(&y), Arg::input(&y.view().slice(0, 1..)?))]),
            "[2] and f32 [1]",
        ),
    ] {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(phrase), "{error}");
    }
    Ok(())
}
