//! The file that keeps tuned plans.
//!
//! A loaded record holds for the whole process, so each test has shapes of its own.

use std::fs;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use tegula::prelude::*;
use tegula::{Arg, Pins, Result, TuneOptions, Tuning, load_tuning};

use super::{Product, pins, product_kernel};
use crate::common::device;

/// As the first release wrote it, but for the devices. Never change it: every release must read it.
const VERSION_1: &str = include_str!("version1.json");

#[kernel]
fn recorded(a: &[f32; (m, k)], b: &[f32; (k, n)], c: &mut [f32; (m, n)], #[constant] negates: bool) {
    parallel((m, n), |(i, j)| {
        let product = dot(a.load((i, k)), b.load((k, j)), k);
        c.store((i, j), if negates { -product } else { product });
    });
}

/// A tuning of a product with so many rows, which takes no time.
fn tuning(device: &Device, rows: usize) -> Result<Tuning> {
    let mut product = Product::new(device, [rows, 2, 3], f32::from)?;
    product_kernel::<f32>()
        .pinned(&Pins::new())
        .tune_with(&product.args(), TuneOptions::new().budget(Duration::ZERO))
}

fn saved(device: &Device, rows: usize, path: &Path) -> Result<String> {
    tuning(device, rows)?.save(path)?;
    Ok(fs::read_to_string(path).unwrap())
}

/// Loads a record, and gives a function that tells the notices about it so far.
fn load(path: &Path) -> Result<impl Fn() -> Vec<String>> {
    static NOTICES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    tegula::__private::handle_notices(|notice| NOTICES.lock().unwrap().push(notice.to_owned()));
    load_tuning(path)?;
    let path = path.display().to_string();
    Ok(move || NOTICES.lock().unwrap().iter().filter(|notice| notice.contains(&path)).cloned().collect())
}

/// What records call the device.
fn model(device: &Device) -> Result<String> {
    let text = saved(device, 2, &tempfile::tempdir().unwrap().path().join("model.json"))?;
    Ok(text.split("\"device\": \"").nth(1).unwrap().split('"').next().unwrap().to_owned())
}

#[test]
fn a_record_of_version_1_still_applies() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        ("cpu", "THIS PROCESSOR", "", "tile.k", "4x2"),
        ("sm_80", "THIS CARD", "threads=128", "stages", "3"),
    ];
    for (name, placeholder, fixed, part, value) in cases {
        let Some(device) = device(name) else { continue };
        let path = folder.path().join(name);
        fs::write(&path, VERSION_1.replace(placeholder, &model(&device)?)).unwrap();
        let notices = load(&path)?;

        let a = Tensor::from_slice(&device, &[1.0_f32; 40 * 400], [40, 400])?;
        let stored = Tensor::from_slice(&device, &[2.0_f32; 48 * 400], [48, 400])?;
        let mut c = Tensor::<f32>::zeros(&device, [40, 48])?;
        let (b, other_order) = (stored.view().permute([1, 0])?, stored.view().reshape([400, 48])?);
        let [kernel, other] = [true, false].map(|negates| recorded_kernel(negates).pinned(&pins(fixed)));
        let mut args = [Arg::input(&a), Arg::input(&other_order), Arg::output(&mut c)];
        assert_eq!(*kernel.plan(&args)?.pins(), pins(fixed));
        args[1] = Arg::input(&b);
        assert_eq!(*other.plan(&args)?.pins(), pins(fixed));
        assert_eq!(kernel.plan(&args)?.pins().get(part), Some(value), "{:?}", notices());
        kernel.launch(&mut args)?;
        assert_eq!(c.to_vec()?, [-800.0; 40 * 48]);
        assert_eq!(notices(), [""; 0]);
    }
    Ok(())
}

#[test]
fn a_record_loads_as_people_save_it_and_the_latest_wins() -> Result<()> {
    let Some(device) = device("cpu") else { return Ok(()) };
    let (folder, model) = (tempfile::tempdir().unwrap(), model(&device)?);
    let (path, mut product) =
        (folder.path().join("tuning.json"), Product::new(&device, [31, 5, 6], f32::from)?);
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    product.check(&product_kernel::<f32>())?;
    for (size, encode) in (2..).zip(encodings) {
        let text = format!(
            r#"{{ "entries": [{{"plan": {{"block.m": "{size}"}}, "device": "{model}", "kernel": "product",
                 "tensors": {{"c": "f32 31x6", "b": "f32  5x6 along 1", "a": "f32 31x5"}} }}],
               "version": 1, "format": "tegula-tuning" }}"#
        );
        fs::write(&path, encode(&text)).unwrap();
        assert_eq!(load(&path)?(), [""; 0]);
        assert_eq!(*product_kernel::<f32>().plan(&product.args())?.pins(), Pins::new().block("m", size));
    }
    product.check(&product_kernel::<f32>())
}

#[test]
fn what_is_skipped_is_kept() -> Result<()> {
    let Some(device) = device("cpu") else { return Ok(()) };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.json");
    let edited = saved(&device, 33, &path)?
        .replace("\"plan\": {}", "\"plan\": {\"tile.k\": \"9x9\"},\n      \"reviewed\": true")
        .replace(
            "\"entries\": [",
            "\"owner\": \"us\",\n  \"entries\": [\n    17,\n    {\n      \"kernel\": []\n    },",
        )
        .replace('\n', "\r\n");
    fs::write(&path, &edited).unwrap();
    let notices = load(&path)?;
    assert!(
        matches!(&notices()[..], [_, second] if second.contains("entry 2") && second.contains("`kernel` must be"))
    );

    let (kernel, mut product) = (product_kernel::<f32>(), Product::new(&device, [33, 2, 3], f32::from)?);
    product.check(&kernel)?;
    assert!(kernel.plan(&product.args())?.pins().is_empty());
    assert!(kernel.explain(&product.args())?.plan().contains("is not legal, and is skipped: tile.k=9x9"));
    assert!(matches!(&notices()[..], [_, _, third] if third.contains("81 totals")));

    let longer = saved(&device, 34, &path)?;
    assert!(edited.lines().all(|line| longer.contains(line.trim_end_matches(','))), "{longer}");
    assert_eq!(longer.matches("\r\n").count(), longer.matches('\n').count());
    let replaced = saved(&device, 33, &path)?;
    assert!(
        !replaced.contains("9x9")
            && replaced.contains("reviewed")
            && replaced.lines().count() == longer.lines().count()
    );
    Ok(())
}

#[test]
fn an_entry_for_another_device_is_skipped_with_one_notice() -> Result<()> {
    let Some(device) = device("cpu") else { return Ok(()) };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.json");
    let foreign = saved(&device, 35, &path)?.replace(&model(&device)?, "Abacus");
    fs::write(&path, foreign.replace("\"plan\": {}", "\"plan\": {\"block.m\": 2}")).unwrap();
    let notices = load(&path)?;
    let (kernel, mut product) = (product_kernel::<f32>(), Product::new(&device, [35, 2, 3], f32::from)?);
    product.check(&kernel)?;
    assert!(kernel.plan(&product.args())?.pins().is_empty());
    assert!(matches!(&notices()[..], [notice] if notice.contains("`product` was tuned on `Abacus`")));

    let both = saved(&device, 35, &path)?;
    assert!(both.contains("Abacus") && both.contains(&model(&device)?), "{both}");
    Ok(())
}

#[test]
fn a_file_that_is_not_understood_is_refused_and_left_alone() -> Result<()> {
    let (device, folder) = (Device::reference()?, tempfile::tempdir().unwrap());
    let (path, tuning) = (folder.path().join("tuning.json"), tuning(&device, 2)?);
    assert!(load_tuning(&path).unwrap_err().message().contains("cannot read"));
    let later = VERSION_1.replace("\"version\": 1", "\"version\": 2");
    let cases: [(&[u8], &str); 6] = [
        (later.as_bytes(), "from a later release"),
        (&VERSION_1.as_bytes()[..200], "line 9"),
        (b"{\"name\": \"package\"}", "its `format`"),
        (b"{\"format\": \"tegula-tuning\", \"version\": 0}", "its `version`"),
        (b"{\"format\": \"tegula-tuning\", \"version\": 1}", "its `entries`"),
        (b"\x93NUMPY", "neither UTF-8 nor UTF-16"),
    ];
    for (contents, why) in cases {
        fs::write(&path, contents).unwrap();
        for error in [load_tuning(&path).unwrap_err(), tuning.save(&path).unwrap_err()] {
            assert!(error.message().contains(why), "{error}");
        }
        assert_eq!(fs::read(&path).unwrap(), contents);
    }
    assert!(tuning.save(folder.path().join("missing/tuning.json")).is_err());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}

#[cfg(unix)]
#[test]
fn writers_lose_nothing_and_readers_see_only_whole_records() -> Result<()> {
    let (device, folder) = (Device::reference()?, tempfile::tempdir().unwrap());
    let [path, link] = ["tuning.json", "link.json"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink("tuning.json", &link).unwrap();
    let tunings = (40..52).map(|rows| tuning(&device, rows)).collect::<Result<Vec<_>>>()?;
    std::thread::scope(|scope| {
        for (tuning, path) in tunings.iter().zip([&path, &link].into_iter().cycle()) {
            scope.spawn(|| {
                tuning.save(&*path).unwrap();
                assert_eq!(load(path).unwrap()(), [""; 0]);
            });
        }
    });
    let text = fs::read_to_string(&path).unwrap();
    assert!((40..52).all(|rows| text.matches(&format!("\"a\": \"f32 {rows}x2\"")).count() == 1), "{text}");
    assert!(link.is_symlink() && fs::read_dir(&folder).unwrap().count() == 2);
    Ok(())
}
