//! Bytes that are not a sound bundle.

use tegula::{Bundle, ErrorKind};

use super::*;

/// Where the manifest starts: after the magic, the version and its own length.
const MANIFEST_START: usize = 20;
const CHECKSUM_BYTES: usize = 32;

/// The bundle after an edit, with a checksum to match.
fn resealed(bytes: &[u8], edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = bytes[..bytes.len() - CHECKSUM_BYTES].to_vec();
    edit(&mut bytes);
    let checksum = blake3::hash(&bytes);
    [&bytes[..], checksum.as_bytes()].concat()
}

fn manifest_end(bytes: &[u8]) -> usize {
    MANIFEST_START + u64::from_le_bytes(bytes[12..MANIFEST_START].try_into().unwrap()) as usize
}

fn with_manifest(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    resealed(bytes, |bytes| {
        let end = manifest_end(bytes);
        let manifest = str::from_utf8(&bytes[MANIFEST_START..end]).unwrap();
        assert!(manifest.contains(old), "no `{old}` in {manifest}");
        let manifest = manifest.replacen(old, new, 1);
        bytes.splice(12..end, (manifest.len() as u64).to_le_bytes().into_iter().chain(manifest.bytes()));
    })
}

#[test]
fn a_bundle_opens_from_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spread.tegula");
    // SAFETY: the file holds nothing but what this test exported.
    let open = || unsafe { Bundle::open(&path) };
    assert_refused(open(), ErrorKind::Argument, &["cannot read the bundle", "spread.tegula"]);
    std::fs::write(&path, &spread_for_host()[..100]).unwrap();
    assert_refused(open(), ErrorKind::Argument, &["spread.tegula is damaged"]);
    std::fs::write(&path, spread_for_host()).unwrap();
    let bundle = open().unwrap();
    assert_eq!(
        Spread::USUAL.run(&Device::cpu().unwrap(), |args| bundle.launch(args)).unwrap(),
        Spread::RESULT
    );
}

#[test]
fn the_same_export_gives_the_same_bytes() {
    let export = || spread_kernel().export("sm_80", &[]).unwrap();
    assert!(export() == export());
}

#[test]
fn damage_is_found_anywhere() {
    let bytes = spread_for_host();
    for place in (8..64).chain((64..bytes.len()).step_by(251)).chain([bytes.len() - 1]) {
        let mut flipped = bytes.to_vec();
        flipped[place] ^= 1 << (place % 8);
        for damaged in [&flipped[..], &bytes[..place]] {
            assert_refused(load(damaged), ErrorKind::Argument, &["damaged or cut short"]);
        }
    }
    assert_refused(load(&[bytes, b"\n"].concat()), ErrorKind::Argument, &["damaged"]);
    for foreign in [&b""[..], b"\x7fELF\x02\x01\x01\x00\x00", &bytes[1..]] {
        assert_refused(load(foreign), ErrorKind::Argument, &["does not start as a Tegula bundle"]);
    }
}

#[test]
fn a_later_version_asks_for_a_later_release() {
    let later = resealed(spread_for_host(), |bytes| bytes[8] = 2);
    assert_refused(load(&later), ErrorKind::Argument, &["has version 2", "later release"]);
}

#[test]
fn a_manifest_that_makes_no_sense_is_refused() {
    let edits = [
        (r#""code":0"#, r#""code":1"#, "code is missing"),
        (r#"{"extent":0}"#, r#"{"extent":9}"#, "missing extent"),
        (r#"{"scalar":3}"#, r#"{"scalar":0}"#, "missing parameter"),
        (r#"{"stride":[0,0]}"#, r#"{"stride":[0,1]}"#, "missing dimension"),
        (r#""apply":["gt","#, r#""apply":["shl","#, "not defined on"),
        (r#""apply":["gt","#, r#""apply":["exp","#, "no operation `exp`"),
        (r#""words":["#, r#""words":[999,"#, "used before it is given"),
        (r#""covers""#, r#""surprise":1,"covers""#, "unknown field"),
        (r#""symbol":""#, r#""symbol":"other_"#, "does not define"),
    ];
    for (old, new, phrase) in edits {
        assert_refused(load(&with_manifest(spread_for_host(), old, new)), ErrorKind::Argument, &[phrase]);
    }
    let missing = with_manifest(spread_for_host(), r#""features":["#, r#""features":["avx2048","#);
    assert_refused(load(&missing), ErrorKind::Device, &["this processor lacks avx2048"]);
}

#[test]
fn no_change_of_a_number_in_the_manifest_panics() {
    let (bytes, mut random) = (include_bytes!("released/spread-sm_80.tegula"), fastrand::Rng::with_seed(7));
    let digits =
        Vec::from_iter((MANIFEST_START..manifest_end(bytes)).filter(|&place| bytes[place].is_ascii_digit()));
    let mut refusals = 0;
    for _ in 0..200 {
        let edited =
            resealed(bytes, |bytes| bytes[digits[random.usize(..digits.len())]] = random.u8(b'0'..=b'9'));
        // The arguments are checked and then refused for their device, so no code runs.
        match load(&edited) {
            Ok(bundle) => {
                assert!(Spread::USUAL.run(&Device::cpu().unwrap(), |args| bundle.launch(args)).is_err())
            }
            Err(_) => refusals += 1,
        }
    }
    assert!((20..200).contains(&refusals), "{refusals}");
}
