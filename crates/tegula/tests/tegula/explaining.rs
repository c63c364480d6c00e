//! What `explain` and `bench` tell a kernel's author.

use std::time::Duration;

use tegula::prelude::*;
use tegula::{Arg, Benchmark, Explanation, Kernel, Result};

#[kernel]
fn pick(x: &[f32; n], ids: &[i64; m], y: &mut [f32; m]) {
    parallel(m, |i| {
        let picked = x.load(ids.load(i));
        y.store(i, picked);
    });
}

#[kernel]
fn copy(x: &[f16; (m, n)], y: &mut [f16; (m, n)]) {
    parallel((m, n), |at| y.store(at, x.load(at)));
}

#[kernel]
fn copy_each(x: &[f16; (m, n)], y: &mut [f16; (m, n)]) {
    parallel((m.each(), n.each()), |at| y.store(at, x.load(at)));
}

#[kernel]
fn copy_alone(x: &[f16; (m, n)], y: &mut [f16; (m, n)]) {
    serial(m.each(), (), |(), i| y.store((i, n), x.load((i, n))));
}

#[kernel]
fn peaks(x: &[f32; n], ids: &[i64; n], y: &mut [f32; m]) {
    parallel(n, |i| y.atomic_max(ids.load(i), x.load(i)));
}

#[kernel]
fn product<T: Number>(a: &[T; (m, k)], b: &[T; (k, n)], c: &mut [T; (m, n)], #[constant] squares: bool) {
    parallel((m, n), |(i, j)| {
        let acc = serial(k, zeros::<T::Acc>((i, j)), |acc, l| {
            let left = a.load((i, l));
            mma(if squares { left * left } else { left }, b.load((l, j)), acc)
        });
        c.store((i, j), acc.cast());
    });
}

#[kernel]
fn marked_up(x: &[f32; n], y: &mut [f32; n]) {
    let named = axis(n.len()).named("<img src=x onerror=\"alert('&')\">");
    // </code></pre><script>alert(1)</script> {}
    parallel(named, |i| y.store(i, x.load(i) + 1.0));
}

fn explain<T: Element>(
    kernel: &Kernel,
    device: &Device,
    inputs: &[[usize; 2]],
    output: [usize; 2],
) -> Explanation {
    let inputs = Vec::from_iter(inputs.iter().map(|shape| Tensor::<T>::zeros(device, shape).unwrap()));
    let mut output = Tensor::<T>::zeros(device, output).unwrap();
    let args = inputs.iter().map(|input| Arg::input(input)).chain([Arg::output(&mut output)]);
    kernel.explain(&Vec::from_iter(args)).unwrap()
}

/// Some fallback must have both phrases, and be on a line of this file that has `source`.
#[track_caller]
fn has_fallback(explanation: &Explanation, source: &str, what: &str, cause: &str) {
    let line = |number: u32| include_str!("explaining.rs").lines().nth(number as usize - 1).unwrap();
    let found = explanation.fallbacks().iter().find(|fallback| {
        fallback.what().contains(what)
            && fallback.cause().contains(cause)
            && line(fallback.line()).contains(source)
    });
    let found = found.unwrap_or_else(|| panic!("{}", explanation.summary()));
    assert!(found.file() == file!() && explanation.summary().contains(line(found.line()).trim()));
}

fn compiling_devices() -> impl Iterator<Item = Device> {
    ["cpu", "sm_80", "sm_90"].into_iter().filter_map(tegula_testing::device)
}

#[test]
fn plain_kernels_have_no_fallbacks() {
    for device in compiling_devices() {
        let copy = explain::<f16>(&copy_kernel(), &device, &[[512; 2]], [512; 2]);
        let product = explain::<f16>(&product_kernel::<f16>(false), &device, &[[512; 2]; 2], [512; 2]);
        assert!(copy.fallbacks().is_empty() && product.fallbacks().is_empty(), "{}", product.summary());
        assert_eq!((copy.work().bytes(), product.work().operations()), (1 << 20, 1 << 28));
        match device.cuda_index() {
            Some(_) => assert!(product.shared_bytes() >= Some(8192) && copy.shared_bytes() == Some(0)),
            None => assert!(product.registers() >= Some(12) && product.shared_bytes().is_none()),
        }
    }
}

#[test]
fn scattered_and_serial_work_is_found_on_its_line() -> Result<()> {
    for device in compiling_devices() {
        let (x, ids) = (Tensor::<f32>::zeros(&device, [999])?, Tensor::<i64>::zeros(&device, [999])?);
        let mut y = Tensor::<f32>::zeros(&device, [999])?;
        let args = [Arg::input(&x), Arg::input(&ids), Arg::output(&mut y)];
        let picking = pick_kernel().explain(&args)?;
        has_fallback(
            &picking,
            "let picked",
            "`x` is read one element at a time",
            "loaded for each position of `m`",
        );
        assert!(picking.work().is_estimate() && picking.fallbacks().len() == 1);
        has_fallback(&peaks_kernel().explain(&args)?, "atomic_max", "`y`", "atomic instruction");

        let alone = explain::<f16>(&copy_alone_kernel(), &device, &[[1024; 2]], [1024; 2]);
        has_fallback(&alone, "serial(m.each()", "it runs on ", "outside every `parallel`");
        let each = explain::<f16>(&copy_each_kernel(), &device, &[[1024; 2]], [1024; 2]);
        has_fallback(&each, "n.each()", "one element at a time", "no axes");
    }
    Ok(())
}

#[test]
fn a_gpu_says_why_a_product_is_slow() {
    for device in ["sm_80", "sm_90"].into_iter().filter_map(tegula_testing::device) {
        let of = |squares, k: usize, n| {
            explain::<f16>(&product_kernel::<f16>(squares), &device, &[[256, k], [k, n]], [256, n])
        };
        has_fallback(&of(true, 255, 256), "let left", "wait for `a`", "worked out from it");
        has_fallback(&of(false, 255, 256), "let left", "wait for `a`", "16 bytes");
        has_fallback(&of(false, 1023, 2048), "let left", "`a` is copied before", "16 bytes");
        let integers = explain::<i16>(&product_kernel::<i16>(false), &device, &[[256; 2]; 2], [256; 2]);
        has_fallback(&integers, "mma(if", "matrix units", "i16");
    }
}

fn marked_up_benchmark(length: usize) -> Result<Benchmark> {
    let device = Device::cpu()?;
    let (x, mut y) = (Tensor::<f32>::zeros(&device, [length])?, Tensor::<f32>::zeros(&device, [length])?);
    let benchmark = marked_up_kernel().bench_for(&[Arg::input(&x), Arg::output(&mut y)], Duration::ZERO);
    assert!(y.to_vec()?.iter().all(|&element| element == 0.0));
    benchmark
}

#[test]
fn a_benchmark_holds_the_time_to_the_floor() -> Result<()> {
    let benchmark = marked_up_benchmark(4096)?;
    let share = benchmark.floor().time().div_duration_f64(benchmark.timing().median());
    assert!((benchmark.share_of_ceiling() / share - 1.0).abs() < 0.05, "{benchmark}");
    for phrase in
        ["marked_up(x: f32 4096, y: f32 4096) on cpu", "16.4 kB read", "% of the ceiling", "registers"]
    {
        assert!(benchmark.to_string().contains(phrase), "{benchmark}");
    }
    Ok(())
}

#[test]
fn a_page_stands_alone_and_keeps_text_as_text() -> Result<()> {
    let benchmarks = [marked_up_benchmark(4096)?, marked_up_benchmark(0)?];
    for page in [benchmarks[0].to_html(), benchmarks[1].to_html(), Benchmark::all_to_html(&benchmarks)] {
        assert!(page.contains("&lt;script&gt;alert(1)&lt;/script&gt; {}"));
        assert!(page.contains("&lt;img src=x onerror=&quot;alert(&#39;&amp;&#39;)&quot;&gt; in blocks of"));
        let plot = page.split("<svg").nth(1).unwrap().split("</svg>").next().unwrap();
        assert!(plot.contains("<circle") && !plot.contains("NaN") && !plot.contains("inf"), "{plot}");
        for foreign in ["<script", "<img", "<link", "url(", "://"] {
            assert!(!page.contains(foreign), "{foreign}");
        }
    }
    assert!(Benchmark::all_to_html(&[]).ends_with("</html>\n"));
    Ok(())
}
