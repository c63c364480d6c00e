//! Small random models, written to a folder as they would be published.

use std::collections::BTreeMap;
use std::fs;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tegula::{bf16, f16};
use tempfile::TempDir;

pub(crate) struct RandomModel {
    pub(crate) config: Value,
    pub(crate) tensors: BTreeMap<String, Weights>,
}

pub(crate) struct Weights {
    pub(crate) dtype: Dtype,
    pub(crate) shape: Vec<usize>,
    /// Each is exact in every type.
    pub(crate) elements: Vec<f64>,
}

impl RandomModel {
    /// A model whose sizes suit no hardware, with `changes` to its `config.json`.
    pub(crate) fn new(dtype: Dtype, changes: Value) -> Self {
        let mut config = json!({
            "model_type": "llama", "vocab_size": 67, "hidden_size": 42, "intermediate_size": 53,
            "num_hidden_layers": 2, "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 10,
            "rms_norm_eps": 0.01, "rope_theta": 500.0, "tie_word_embeddings": true,
        });
        config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let mut model = Self { config, tensors: BTreeMap::new() };
        let [vocabulary, hidden, inner, heads, kv_heads, width] = [
            "vocab_size",
            "hidden_size",
            "intermediate_size",
            "num_attention_heads",
            "num_key_value_heads",
            "head_dim",
        ]
        .map(|name| model.size(name));

        let mut shapes = vec![("model.embed_tokens".to_owned(), vec![vocabulary, hidden])];
        shapes.push(("model.norm".to_owned(), vec![hidden]));
        if model.config["tie_word_embeddings"] == false {
            shapes.push(("lm_head".to_owned(), vec![vocabulary, hidden]));
        }
        for layer in 0..model.size("num_hidden_layers") {
            let parts = [
                ("input_layernorm", vec![hidden]),
                ("post_attention_layernorm", vec![hidden]),
                ("self_attn.q_proj", vec![heads * width, hidden]),
                ("self_attn.k_proj", vec![kv_heads * width, hidden]),
                ("self_attn.v_proj", vec![kv_heads * width, hidden]),
                ("self_attn.o_proj", vec![hidden, heads * width]),
                ("mlp.gate_proj", vec![inner, hidden]),
                ("mlp.up_proj", vec![inner, hidden]),
                ("mlp.down_proj", vec![hidden, inner]),
            ];
            shapes.extend(parts.map(|(part, shape)| (format!("model.layers.{layer}.{part}"), shape)));
        }
        let mut random = fastrand::Rng::with_seed(1);
        for (name, shape) in shapes {
            // Outputs stay near 1, so that attention is neither uniform nor all on one key.
            let unit = shape.get(1).map_or(64, |depth| 64 * depth.isqrt().next_power_of_two() / 2) as f64;
            let elements = (0..shape.iter().product()).map(|_| f64::from(random.i8(..)) / unit).collect();
            model.tensors.insert(format!("{name}.weight"), Weights { dtype, shape, elements });
        }
        model
    }

    pub(crate) fn size(&self, name: &str) -> usize {
        self.config[name].as_u64().unwrap() as usize
    }

    /// Writes the weights to `shards` files, with a tokenizer that spells each token as its number.
    pub(crate) fn save(&self, shards: usize) -> TempDir {
        let folder = TempDir::new().unwrap();
        let mut weight_map = BTreeMap::new();
        for shard in 0..shards {
            let file = if shards == 1 { "model.safetensors".into() } else { format!("{shard}.safetensors") };
            let tensors = self.tensors.iter().skip(shard).step_by(shards);
            let tensors: Vec<_> = tensors.map(|(name, weights)| (name, weights, weights.bytes())).collect();
            let views = tensors.iter().map(|(name, weights, bytes)| {
                weight_map.insert(*name, file.clone());
                (name, TensorView::new(weights.dtype, weights.shape.clone(), bytes).unwrap())
            });
            fs::write(folder.path().join(&file), safetensors::serialize(views, None).unwrap()).unwrap();
        }
        if shards > 1 {
            write_json(&folder, "model.safetensors.index.json", &json!({ "weight_map": weight_map }));
        }
        write_json(&folder, "config.json", &self.config);
        let words: BTreeMap<_, _> = (0..self.size("vocab_size") + 1).map(|id| (id.to_string(), id)).collect();
        let tokenizer = json!({
            "model": { "type": "WordLevel", "vocab": words, "unk_token": "0" },
            "pre_tokenizer": { "type": "WhitespaceSplit" },
            "truncation": { "max_length": 1, "strategy": "LongestFirst", "stride": 0 },
        });
        write_json(&folder, "tokenizer.json", &tokenizer);
        folder
    }
}

impl Weights {
    fn bytes(&self) -> Vec<u8> {
        let encode = |&element: &f64| match self.dtype {
            Dtype::BF16 => bf16::from_f64(element).to_le_bytes().to_vec(),
            Dtype::F16 => f16::from_f64(element).to_le_bytes().to_vec(),
            Dtype::F32 => (element as f32).to_le_bytes().to_vec(),
            _ => element.to_le_bytes().to_vec(),
        };
        self.elements.iter().flat_map(encode).collect()
    }
}

pub(crate) fn write_json(folder: &TempDir, file: &str, value: &Value) {
    fs::write(folder.path().join(file), value.to_string()).unwrap();
}

pub(crate) fn name_of(folder: &TempDir) -> &str {
    folder.path().to_str().unwrap()
}
