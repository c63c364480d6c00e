//! The command: what it prints, when it stops and what it refuses.

use std::fs;
use std::process::Command;

use safetensors::Dtype;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::oracle::Oracle;
use crate::random_model::{RandomModel, name_of, write_json};

/// The exit code, the standard output and the standard error.
fn run(model: &str, prompt: &str, more: &[&str]) -> (Option<i32>, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tegula-llama"));
    command.args(["--model", model, "--prompt", prompt, "--tokens", "6", "--device", "reference"]);
    let output = command.args(more).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

#[track_caller]
fn check_refusal(model: &str, prompt: &str, reason: &str) {
    let (code, output, errors) = run(model, prompt, &[]);
    assert_eq!((code, &*output), (Some(1), ""), "{errors}");
    assert!(errors.starts_with("error: ") && errors.contains(reason), "{errors}");
}

fn tiny() -> RandomModel {
    RandomModel::new(Dtype::BF16, json!({ "num_hidden_layers": 1, "tie_word_embeddings": false }))
}

#[test]
fn it_prints_the_continuation_up_to_any_end_token() {
    let model = tiny();
    let mut oracle = Oracle::new(&model);
    oracle.read(3);
    let next = |&token: &u32| {
        let likeliest = (0..).zip(oracle.read(token)).max_by(|left, right| left.1.total_cmp(&right.1));
        likeliest.map(|(token, _)| token)
    };
    let tokens: Vec<u32> = std::iter::successors(Some(5), next).skip(1).take(6).collect();
    let text =
        |count: usize| tokens[..count].iter().map(|token| format!(" {token}")).collect::<String>() + "\n";

    let folder = model.save(1);
    let (code, output, errors) = run(name_of(&folder), "3 5", &[]);
    assert_eq!((code, output), (Some(0), text(6)));
    assert!(errors.contains("prefill: 2 tokens in") && errors.contains("decoding: 5 tokens in"), "{errors}");

    write_json(&folder, "generation_config.json", &json!({ "eos_token_id": [1000, tokens[2]] }));
    assert_eq!(run(name_of(&folder), "3 5", &[]).1, text(2));
    assert_eq!(run(name_of(&folder), "3 5", &["--ignore-end"]).1, text(6));
}

#[test]
fn it_refuses_configurations_that_it_would_get_wrong() {
    let cases: [(Value, &str); 14] = [
        (json!({ "model_type": "gpt2" }), r#"`model_type` "gpt2" is not supported"#),
        (json!({ "hidden_act": "gelu" }), r#"`hidden_act` "gelu" is not supported"#),
        (json!({ "attention_bias": true }), "`attention_bias` true is not supported"),
        (json!({ "quantization_config": {} }), "quantised models are not supported"),
        (json!({ "rope_scaling": { "rope_type": "yarn" } }), "`yarn` rope scaling is not supported"),
        (json!({ "rope_scaling": { "rope_type": "llama3" } }), "the rope scaling has no `factor`"),
        (json!({ "rope_theta": 0 }), "the rope settings are not valid"),
        (json!({ "num_key_value_heads": 4 }), "6 heads cannot share 4"),
        (json!({ "num_attention_heads": 0 }), "`num_attention_heads` is 0"),
        (json!({ "hidden_size": "wide" }), "hidden_size: invalid type"),
        (json!({ "intermediate_size": 54 }), "has the shape [53, 42], but config.json implies [54, 42]"),
        (json!({ "num_hidden_layers": 2 }), "has no tensor `model.layers.1."),
        (json!({ "max_position_embeddings": 7 }), "2 tokens and 6 more do not fit the model's context of 7"),
        (json!({ "model_type": "mistral", "sliding_window": 5 }), "context of 5"),
    ];
    let model = tiny();
    let folder = model.save(1);
    for (changes, reason) in cases {
        let mut config = model.config.clone();
        config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        write_json(&folder, "config.json", &config);
        check_refusal(name_of(&folder), "3 5", reason);
    }
}

#[test]
fn it_refuses_weights_that_it_would_get_wrong() {
    check_refusal(name_of(&RandomModel::new(Dtype::F64, json!({})).save(1)), "3", "F64 weights are not");

    let mut model = tiny();
    model.tensors.get_mut("lm_head.weight").unwrap().dtype = Dtype::F16;
    check_refusal(name_of(&model.save(1)), "3", "`lm_head.weight` is F16, but the embedding is BF16");

    let head = model.tensors.remove("lm_head.weight").unwrap();
    model.tensors.insert("lm_head.bias".into(), head);
    check_refusal(name_of(&model.save(1)), "3", "biases are not supported");

    let mut model = tiny();
    model.tensors.get_mut("model.norm.weight").unwrap().elements[0] = f64::NAN;
    let (code, output, errors) = run(name_of(&model.save(1)), "3", &[]);
    assert!(code == Some(1) && output.is_empty() && errors.contains("NaN"), "{errors}");
}

#[test]
fn it_refuses_bad_prompts_and_damaged_folders() {
    let folder = tiny().save(2);
    let name = name_of(&folder);
    check_refusal(name, "", "the prompt has no tokens");
    check_refusal(name, "67", "the prompt has token 67, but the model knows only 67");

    let shard = folder.path().join("1.safetensors");
    fs::write(&shard, &fs::read(&shard).unwrap()[..2000]).unwrap();
    check_refusal(name, "3", &format!("cannot read {}", shard.display()));
    fs::remove_file(&shard).unwrap();
    check_refusal(name, "3", "has no 1.safetensors");
    write_json(&folder, "model.safetensors.index.json", &json!({ "weight_map": { "x": "../x" } }));
    check_refusal(name, "3", "names a file outside itself");

    check_refusal(name_of(&TempDir::new().unwrap()), "3", "has no config.json");
    check_refusal(&format!("{name}/missing"), "3", "is neither a folder nor a model's name");
}
