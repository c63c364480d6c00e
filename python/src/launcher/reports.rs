//! Explanations and benchmarks, as the fields of the classes in `tegula._report`.

use pyo3::prelude::*;

#[derive(IntoPyObject)]
pub(super) struct Explanation {
    text: String,
    summary: String,
    plan: String,
    ir: String,
    assembly: Option<String>,
    metal: Option<String>,
    bytes_read: u64,
    bytes_written: u64,
    operations: u64,
    registers: Option<u32>,
    shared_bytes: Option<u32>,
    fallbacks: Vec<(String, u32, String, String)>,
}

#[derive(IntoPyObject)]
pub(super) struct Benchmark {
    text: String,
    html: String,
    explanation: Explanation,
    median: f64,
    best: f64,
    floor: f64,
    share_of_ceiling: f64,
}

impl From<&tegula::Explanation> for Explanation {
    fn from(explanation: &tegula::Explanation) -> Self {
        let fallback = |slow: &tegula::Fallback| {
            (slow.file().to_owned(), slow.line(), slow.what().to_owned(), slow.cause().to_owned())
        };
        Self {
            text: explanation.to_string(),
            summary: explanation.summary(),
            plan: explanation.plan().to_owned(),
            ir: explanation.ir().to_owned(),
            assembly: explanation.assembly().map(str::to_owned),
            metal: explanation.metal().map(str::to_owned),
            bytes_read: explanation.work().bytes_read(),
            bytes_written: explanation.work().bytes_written(),
            operations: explanation.work().operations(),
            registers: explanation.registers(),
            shared_bytes: explanation.shared_bytes(),
            fallbacks: explanation.fallbacks().iter().map(fallback).collect(),
        }
    }
}

impl From<&tegula::Benchmark> for Benchmark {
    fn from(benchmark: &tegula::Benchmark) -> Self {
        Self {
            text: benchmark.to_string(),
            html: benchmark.to_html(),
            explanation: benchmark.explanation().into(),
            median: benchmark.timing().median().as_secs_f64(),
            best: benchmark.timing().best().as_secs_f64(),
            floor: benchmark.floor().time().as_secs_f64(),
            share_of_ceiling: benchmark.share_of_ceiling(),
        }
    }
}
