//! What `config.json` and `generation_config.json` say, and whether this program can run it.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::rope::Rope;
use crate::source::{Source, read_json};

/// No size of any model comes near this, and products of two such sizes cannot overflow.
const MAX_SIZE: usize = 1 << 24;

#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) vocabulary: usize,
    pub(crate) hidden: usize,
    pub(crate) inner: usize,
    pub(crate) layers: usize,
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_width: usize,
    /// The longest text, in tokens.
    pub(crate) context: usize,
    pub(crate) eps: f32,
    /// Whether the embedding is also the last projection.
    pub(crate) tied: bool,
    pub(crate) rope: Rope,
    pub(crate) end_tokens: Vec<u32>,
}

/// The fields of `config.json`. Those that may be absent get the defaults of `transformers`.
#[derive(Deserialize)]
struct Published {
    model_type: String,
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: Option<usize>,
    sliding_window: Option<usize>,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    rope_theta: Option<f64>,
    rope_scaling: Option<Map<String, Value>>,
    rope_parameters: Option<Map<String, Value>>,
    eos_token_id: Option<Tokens>,
}

#[derive(Deserialize)]
struct PublishedGeneration {
    eos_token_id: Option<Tokens>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a token or a list of tokens")]
enum Tokens {
    One(u32),
    Several(Vec<u32>),
}

impl Config {
    pub(crate) fn read(source: &Source) -> Result<Self> {
        let fields: Value = read_json(&source.file("config.json")?)?;
        check_features(&fields)?;
        let mut published: Published =
            serde_path_to_error::deserialize(fields).context("config.json is not valid")?;
        if let Some(path) = source.optional_file("generation_config.json")? {
            let generation: PublishedGeneration = read_json(&path)?;
            published.eos_token_id = generation.eos_token_id.or(published.eos_token_id);
        }
        Self::new(published)
    }

    fn new(published: Published) -> Result<Self> {
        let size = |name, size| {
            ensure!((1..=MAX_SIZE).contains(&size), "`{name}` is {size}, but must be 1 to {MAX_SIZE}");
            Ok(size)
        };
        let hidden = size("hidden_size", published.hidden_size)?;
        let heads = size("num_attention_heads", published.num_attention_heads)?;
        let kv_heads = size("num_key_value_heads", published.num_key_value_heads.unwrap_or(heads))?;
        let head_width = size("head_dim", published.head_dim.unwrap_or(hidden / heads))?;
        ensure!(heads % kv_heads == 0, "{heads} heads cannot share {kv_heads} key and value heads equally");
        ensure!(head_width % 2 == 0, "rotary embeddings need an even `head_dim`, not {head_width}");

        let positions = size("max_position_embeddings", published.max_position_embeddings.unwrap_or(2048))?;
        // A text that fits Mistral's window is not affected by it.
        let window = published.sliding_window.filter(|_| published.model_type == "mistral");
        let rope = published.rope_scaling.or(published.rope_parameters).unwrap_or_default();
        Ok(Self {
            vocabulary: size("vocab_size", published.vocab_size)?,
            inner: size("intermediate_size", published.intermediate_size)?,
            layers: size("num_hidden_layers", published.num_hidden_layers)?,
            context: window.map_or(positions, |window| window.min(positions)),
            eps: published.rms_norm_eps.unwrap_or(1e-6),
            tied: published.tie_word_embeddings.unwrap_or(false),
            rope: Rope::new(rope, published.rope_theta, head_width)?,
            end_tokens: match published.eos_token_id {
                None => Vec::new(),
                Some(Tokens::One(token)) => vec![token],
                Some(Tokens::Several(tokens)) => tokens,
            },
            hidden,
            heads,
            kv_heads,
            head_width,
        })
    }
}

/// Refuses the settings that would give wrong text if they were ignored.
fn check_features(fields: &Value) -> Result<()> {
    let supported = [
        ("model_type", vec![json!("llama"), json!("mistral")]),
        ("hidden_act", vec![json!("silu"), json!("swish")]),
        ("attention_bias", vec![json!(false)]),
        ("mlp_bias", vec![json!(false)]),
        ("rope_interleaved", vec![json!(false)]),
        ("partial_rotary_factor", vec![json!(1.0), json!(1)]),
    ];
    for (name, values) in supported {
        let value = &fields[name];
        let allowed = values.iter().map(Value::to_string).collect::<Vec<_>>().join(" or ");
        ensure!(
            value.is_null() || values.contains(value),
            "`{name}` {value} is not supported, only {allowed}"
        );
    }
    ensure!(fields["quantization_config"].is_null(), "quantised models are not supported");
    Ok(())
}
