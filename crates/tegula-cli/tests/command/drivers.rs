//! The command with NVIDIA drivers of all sorts: fake ones, and the machine's own if it has one.

use std::process::Command;

use crate::support::Folder;

const FAKE: &str = include_str!("fake_driver.c");
const WANTED: &str = include_str!("../../../tegula-runtime/src/cuda/native/api.rs");

/// Builds a driver in `folder`. Each function that the fake lacks does nothing, except `omitted`.
fn install(folder: &Folder, [version, init_status, capability]: [u32; 3], omitted: &str) {
    let names = WANTED.lines().filter_map(|line| Some(line.strip_prefix("    cu")?.split_once('(')?.0));
    let lacking = names.map(|name| format!("cu{name}")).filter(|name| !FAKE.contains(&format!("{name}(")));
    let idle = lacking.filter(|name| name != omitted).map(|name| format!("int {name}() {{ return 0; }}\n"));
    folder.write("driver.c", FAKE.to_owned() + &String::from_iter(idle));
    let arguments = format!(
        "-shared -fPIC driver.c -o libcuda.so.1 -DVERSION={version} -DINIT_STATUS={init_status} -DCAPABILITY={capability}"
    );
    assert!(
        Command::new("cc")
            .args(arguments.split(' '))
            .current_dir(folder.path(""))
            .status()
            .unwrap()
            .success()
    );
}

/// The exit code, and all that was printed.
fn run(folder: &Folder, line: &str, architecture: &str) -> (Option<i32>, String) {
    let mut command = folder.command(line);
    let output = command
        .env("LD_LIBRARY_PATH", folder.path(""))
        .env("TEGULA_CUDA_ARCH", architecture)
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
fn an_unusable_driver_is_explained_and_the_cpu_takes_over() {
    let folder = Folder::new();
    for (settings, omitted, reason) in [
        ([11_080, 0, 90], "", "too old: it offers CUDA 11.8"),
        ([12_000, 0, 90], "cuStreamGetId", "it lacks cuStreamGetId"),
        ([13_000, 100, 90], "", "finds no card"),
        ([13_000, 12_345, 90], "", "unknown error (CUDA error 12345)"),
        ([13_000, 0, 75], "", "the Fake is sm_75"),
    ] {
        install(&folder, settings, omitted);
        let (code, text) = run(&folder, "devices", "");
        assert!(code == Some(0) && text.starts_with("cpu") && text.contains(reason), "{text}");
        let (code, text) = run(&folder, "explain add --device cuda", "");
        assert!(code == Some(1) && text.contains(reason), "{text}");
    }
}

#[test]
fn a_card_is_the_default_and_can_be_planned_as_an_older_one() {
    let folder = Folder::new();
    install(&folder, [13_000, 0, 90], "");
    for (line, architecture, code, phrase) in [
        ("devices", "", 0, "cuda:0     Fake, sm_90, 132 multiprocessors, 8 GiB (the default)"),
        ("devices", "80", 0, "Fake, sm_90 (planned as sm_80)"),
        ("explain add a=9x9", "", 0, "40 registers and 24 bytes of spills a thread"),
        ("explain add a=9x9", "", 0, "each thread spills 24 bytes"),
        ("explain add", "100", 1, "TEGULA_CUDA_ARCH must be one of [80, 86, 89, 90]"),
        ("explain add --device cuda:1", "", 1, "there is no NVIDIA card 1"),
    ] {
        let (actual, text) = run(&folder, line, architecture);
        assert!(actual == Some(code) && text.contains(phrase), "{text}");
    }
}

#[test]
fn the_thread_is_left_as_it_was_found() {
    let folder = Folder::new();
    install(&folder, [13_000, 0, 90], "");
    for line in ["run exp x=matrix.npy y=y.npy", "bench copy 0x4 --seconds 0"] {
        let (code, text) = run(&folder, line, "");
        assert!(code.is_some(), "the fake driver aborted `{line}`: {text}");
    }
}

#[test]
fn a_real_card_runs_explains_and_times_kernels() {
    let folder = Folder::new();
    if !folder.succeeds("devices").contains("cuda:0") {
        return;
    }
    for device in ["cpu", "cuda"] {
        folder.succeeds(&format!("run transpose x=matrix.npy y={device}.npy --device {device}"));
    }
    assert_eq!(folder.read("cuda.npy"), folder.read("cpu.npy"));
    let text = folder.succeeds("explain add --device cuda");
    assert!(text.contains("a: f32 16384x4096") && text.contains(".entry"), "{text}");
    assert!(text.contains("registers and 0 bytes of spills"), "{text}");
    let table = folder.succeeds("bench add sum --device cuda --seconds 0");
    assert!(table.contains("rows=16384") && table.contains("GPU's clock"), "{table}");
}
