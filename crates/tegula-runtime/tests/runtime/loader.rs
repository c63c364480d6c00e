use tegula_runtime::loader::{Image, Module};
use tegula_runtime::{Architecture, launch};

use crate::support::{ARCHITECTURES, assert_fails, compile, load};

/// Writes `pick(n) + functions[n % 2](n) + squares[n]` through its second argument, for its first `n`.
const CONSTANTS: &str = "
@squares = private constant [4 x i64] [i64 0, i64 1, i64 4, i64 9]
@functions = private constant [2 x ptr] [ptr @double, ptr @scale]

define internal i64 @double(i64 %n) noinline {
  %doubled = shl i64 %n, 1
  ret i64 %doubled
}
define internal i64 @scale(i64 %n) noinline {
  %real = sitofp i64 %n to double
  %scaled = fmul double %real, 1000.123
  %whole = fptosi double %scaled to i64
  ret i64 %whole
}
define i64 @pick(i64 %n) noinline {
  %picked = mul i64 %n, 100
  ret i64 %picked
}
define i32 @entry(ptr %arguments, ptr %services) {
  %n = load i64, ptr %arguments
  %picked = call i64 @pick(i64 %n)
  %parity = and i64 %n, 1
  %function.at = getelementptr ptr, ptr @functions, i64 %parity
  %function = load ptr, ptr %function.at
  %called = call i64 %function(i64 %n)
  %square.at = getelementptr i64, ptr @squares, i64 %n
  %square = load i64, ptr %square.at
  %partial = add i64 %picked, %called
  %sum = add i64 %partial, %square
  %out.at = getelementptr ptr, ptr %arguments, i64 1
  %out = load ptr, ptr %out.at
  store i64 %sum, ptr %out
  ret i32 0
}";

#[test]
fn links_calls_constants_and_function_tables() {
    let module = load(CONSTANTS);
    for (input, expected) in [(0, 0), (1, 1101), (2, 208), (3, 3309)] {
        let mut result = u64::MAX;
        // SAFETY: the entry takes a number below 4 and a place for its result.
        unsafe { launch(module.entry("entry").unwrap(), &[input, &raw mut result as u64]) }.unwrap();
        assert_eq!(result, expected);
    }
}

#[test]
fn only_global_symbols_are_visible() {
    let module = load(CONSTANTS);
    assert!(module.symbol("pick").is_some());
    assert!(module.symbol("double").is_none());
    assert_fails(module.entry("absent"), "`absent`");
}

#[test]
fn links_either_architecture_for_any_address_but_runs_only_its_own() {
    for architecture in ARCHITECTURES {
        let object = compile(CONSTANTS, architecture).unwrap();
        let base = 0x7654_3210_0000;
        let image = Image::link(&object, base).unwrap();
        assert_eq!(image.architecture, architecture);
        let words = image.bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let addresses = words.filter(|word| (base..base + image.bytes.len() as u64).contains(word));
        assert_eq!(addresses.count(), 2, "the table of functions");
        assert_fails(Image::link(&object, base + 16), "start of a page");
        if architecture != Architecture::HOST {
            assert_fails(Module::load(&object), architecture.name());
        }
    }
}

#[test]
fn refuses_what_is_not_self_contained() {
    let calls_out = "define float @f(float %a) {\n %b = frem float %a, 3.0\n ret float %b\n}";
    let has_state = "@count = global i64 0";
    for architecture in ARCHITECTURES {
        assert_fails(Image::link(&compile(calls_out, architecture).unwrap(), 0), "undefined symbol `fmodf`");
        assert_fails(Image::link(&compile(has_state, architecture).unwrap(), 0), "writable data");
    }
}

#[test]
fn a_damaged_object_never_panics() {
    for architecture in ARCHITECTURES {
        let object = compile(CONSTANTS, architecture).unwrap();
        for position in 0..object.len() {
            assert!(Image::link(&object[..position], 0).is_err());
            let mut damaged = object.clone();
            damaged[position] ^= 0xff;
            if let Ok(image) = Image::link(&damaged, 0) {
                assert!(image.symbols.values().all(|&offset| offset <= image.bytes.len()));
            }
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn code_is_not_writable_and_is_unmapped_on_drop() {
    fn permissions(address: usize) -> Option<String> {
        std::fs::read_to_string("/proc/self/maps").unwrap().lines().find_map(|line| {
            let (range, rest) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let [start, end] = [start, end].map(|text| usize::from_str_radix(text, 16).unwrap());
            (start..end).contains(&address).then(|| rest[..3].to_owned())
        })
    }
    crate::support::in_new_process(&[], || {
        let module = load(CONSTANTS);
        let address = module.symbol("entry").unwrap().addr();
        assert_eq!(permissions(address).as_deref(), Some("r-x"));
        drop(module);
        assert_ne!(permissions(address).as_deref(), Some("r-x"));
    });
}
