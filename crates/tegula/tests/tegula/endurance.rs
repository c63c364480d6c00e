//! Many processes, many launches, many compilations and huge tensors.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::{env, thread};

use tegula::__private::{kernel_from_trace, kernel_ir};
use tegula::Arg;
use tegula::prelude::*;

use crate::common::{device, in_new_process};

#[kernel]
fn shift(x: &[i32; n], y: &mut [i32; n], #[constant] by: i32) {
    parallel(n, |i| y.store(i, x.load(i) + by));
}

#[test]
fn processes_and_their_threads_share_one_cache() {
    const MARK: &str = "TEGULA_TEST_SHARES_A_CACHE";
    let Some(device) = device("cpu") else { return };
    let check = |by| {
        let mut y = Tensor::zeros(&device, [3]).unwrap();
        shift(&Tensor::from_slice(&device, &[1, 2, 3], [3]).unwrap(), &mut y, by).unwrap();
        assert_eq!(y.to_vec().unwrap(), [1 + by, 2 + by, 3 + by]);
    };
    if env::var_os(MARK).is_some() {
        return thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| (0..4).for_each(check))));
    }
    let cache = tempfile::tempdir().unwrap();
    let start = |llvm: Option<&str>| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact"]).stdout(Stdio::piped());
        command.env(MARK, "1").env("TEGULA_CACHE_DIR", cache.path());
        command.envs(llvm.map(|path| ("TEGULA_LLVM", path))).spawn().unwrap()
    };
    let finish = |child: std::process::Child| {
        let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert!(report.contains("ok. 1 passed"), "{report}");
    };
    [None; 4].map(start).into_iter().for_each(finish);
    // All that they wrote is whole, so nothing needs compiling again.
    finish(start(Some("/no/llvm/here")));
}

/// How much the process grows over `times` calls, after a tenth as many.
fn growth_in_bytes(times: usize, mut work: impl FnMut()) -> usize {
    let resident = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        1024 * line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    (0..times / 10).for_each(|_| work());
    let before = resident();
    (0..times).for_each(|_| work());
    let growth = resident().saturating_sub(before);
    println!("{times} calls add {growth} bytes to {before}");
    growth
}

fn check_memory(launches: usize, compilations: usize) {
    let Some(device) = device("cpu").filter(|_| cfg!(target_os = "linux")) else { return };
    let (x, mut y) = (Tensor::zeros(&device, [100]).unwrap(), Tensor::zeros(&device, [100]).unwrap());
    assert!(growth_in_bytes(launches, || shift(&x, &mut y, 1).unwrap()) < 256 << 10);

    let ir = kernel_ir(&shift_kernel(1)).unwrap().clone();
    let compile =
        || kernel_from_trace(Ok(ir.clone())).launch(&mut [Arg::input(&x), Arg::output(&mut y)]).unwrap();
    assert!(growth_in_bytes(compilations, compile) < 2 << 20);
}

/// No cache can be made there, so every kernel is compiled.
const NO_CACHE: [(&str, &dyn AsRef<OsStr>); 1] = [("TEGULA_CACHE_DIR", &"/dev/null")];

#[test]
fn launches_and_compilations_keep_no_memory() {
    in_new_process(&NO_CACHE, || check_memory(50_000, 100));
}

#[test]
#[ignore = "takes a minute"]
fn a_million_launches_and_thousands_of_compilations_keep_no_memory() {
    in_new_process(&NO_CACHE, || check_memory(1_000_000, 3000));
}

#[kernel]
fn survey(x: &[u8; n], total: &mut [u32; ()], peak: &mut [i64; ()]) {
    total.store((), x.load(n).cast::<u32>().sum(n));
    peak.store((), x.load(n).argmax(n));
}

#[kernel]
fn mark_the_end(y: &mut [u8; (m, n)]) {
    parallel((m, n.range(n.len() - 70, n.len())), |(i, j)| y.store((i, j), (j - n.len() + 71 + i).cast()));
}

#[test]
fn a_tensor_may_have_more_elements_than_an_i32_counts() {
    const HALF: usize = (1 << 31) + 100;
    for device in ["cpu", "cuda"].into_iter().filter_map(device) {
        // Pages that are only read cost no memory.
        let mut huge = Tensor::<u8>::zeros(&device, [2, HALF]).unwrap();
        mark_the_end(&mut huge).unwrap();
        let end = huge.view().slice(1, HALF - 71..).unwrap().to_vec().unwrap();
        assert_eq!(end, Vec::from_iter((0..=70).chain([0]).chain(2..=71)));

        let (mut total, mut peak) =
            (Tensor::zeros(&device, []).unwrap(), Tensor::zeros(&device, []).unwrap());
        survey(&huge.view().select(0, 1).unwrap(), &mut total, &mut peak).unwrap();
        assert_eq!(total.to_vec().unwrap(), [(2..=71).sum::<u32>()]);
        assert_eq!(peak.to_vec().unwrap(), [HALF as i64 - 1]);
    }
}
