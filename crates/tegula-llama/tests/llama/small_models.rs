//! Every logit of every step against the oracle, on each device.

use std::fs;

use safetensors::Dtype;
use serde_json::json;
use tegula::Device;
use tegula_llama::{Checkpoint, Generation, Source};
use tegula_testing::{devices, devices_but};
use tempfile::TempDir;

use crate::oracle::Oracle;
use crate::random_model::{RandomModel, name_of};

const STEPS: usize = 5;
/// Logits are a few units in size. Rounding one activation to 16 bits would be far outside this.
const TOLERANCE: f64 = 1e-4;

fn check(model: &RandomModel, folder: &TempDir, prompt_tokens: usize, devices: impl Iterator<Item = Device>) {
    check_start(model, folder, prompt_tokens, STEPS, devices);
}

/// Checks the first of `count` tokens.
fn check_start(
    model: &RandomModel,
    folder: &TempDir,
    prompt_tokens: usize,
    count: usize,
    devices: impl Iterator<Item = Device>,
) {
    let checkpoint = Checkpoint::open(&Source::new(name_of(folder)).unwrap()).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let prompt: Vec<u32> =
        (0..prompt_tokens).map(|_| random.u32(..model.size("vocab_size") as u32)).collect();
    for device in devices {
        let mut oracle = Oracle::new(model);
        let mut expected = prompt.iter().fold(Vec::new(), |_, &token| oracle.read(token));
        let mut generation = Generation::new(&checkpoint, &device, &prompt, count).unwrap();
        for step in 0..STEPS {
            let token = generation.next().unwrap().unwrap();
            let logits = generation.logits().unwrap();
            assert_eq!(logits.len(), expected.len());
            for (&logit, expected) in logits.iter().zip(&expected) {
                assert!(
                    (f64::from(logit) - expected).abs() < TOLERANCE,
                    "step {step}: {logit} for {expected}"
                );
                assert!(logit <= logits[token as usize], "step {step}: {token} is not the likeliest");
            }
            expected = oracle.read(token);
        }
        assert_eq!(generation.next().is_some(), count > STEPS);
    }
}

#[test]
fn grouped_heads_and_tied_embeddings() {
    let model = RandomModel::new(Dtype::BF16, json!({}));
    check(&model, &model.save(1), 7, devices());
}

#[test]
fn a_prompt_of_one_token() {
    let model = RandomModel::new(Dtype::BF16, json!({}));
    check(&model, &model.save(1), 1, devices());
}

/// The sizes are aligned as published ones are, and the cache is long enough to be cut into runs, most of them empty.
#[test]
fn a_prompt_of_several_chunks_in_a_long_cache() {
    let sizes = json!({
        "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1,
        "head_dim": 16,
    });
    let model = RandomModel::new(Dtype::BF16, sizes);
    check_start(&model, &model.save(1), 259, 1500, devices_but(&["reference"]));
}

#[test]
fn shards_of_f16_with_llama3_scaling_and_a_head_of_its_own() {
    // Of the five pairs, one is kept, one is blended and three are scaled.
    let rope = json!({
        "rope_type": "llama3", "rope_theta": 900.0, "factor": 8.0, "low_freq_factor": 1.0,
        "high_freq_factor": 4.0, "original_max_position_embeddings": 48,
    });
    let model =
        RandomModel::new(Dtype::F16, json!({ "rope_parameters": rope, "tie_word_embeddings": false }));
    check(&model, &model.save(3), 7, devices());
}

#[test]
fn f32_with_linear_scaling_and_no_groups() {
    let changes = json!({
        "model_type": "mistral", "rope_scaling": { "type": "linear", "factor": 3 }, "num_key_value_heads": 6,
        "head_dim": 8,
    });
    let model = RandomModel::new(Dtype::F32, changes);
    check(&model, &model.save(1), 7, devices());
}

#[test]
fn a_misaligned_file_with_a_wider_norm() {
    let mut model = RandomModel::new(Dtype::BF16, json!({}));
    model.tensors.get_mut("model.norm.weight").unwrap().dtype = Dtype::F32;
    let folder = model.save(1);
    let path = folder.path().join("model.safetensors");
    let mut bytes = fs::read(&path).unwrap();
    let header = u64::from_le_bytes(*bytes.first_chunk().unwrap());
    bytes.insert(8 + header as usize, b' ');
    bytes[..8].copy_from_slice(&(header + 1).to_le_bytes());
    fs::write(path, bytes).unwrap();
    check(&model, &folder, 7, devices());
}
