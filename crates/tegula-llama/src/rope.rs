//! The angles of rotary position embeddings.

use std::f64::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

#[derive(Debug)]
pub(crate) struct Rope {
    /// For each pair of a head's elements, its angle at position 1.
    frequencies: Vec<f64>,
}

impl Rope {
    /// `settings` is `rope_scaling`, or `rope_parameters`, which replaces both it and `rope_theta`.
    pub(crate) fn new(settings: Map<String, Value>, theta: Option<f64>, head_width: usize) -> Result<Self> {
        let optional = |name| settings.get(name).and_then(Value::as_f64);
        let required = |name| optional(name).with_context(|| format!("the rope scaling has no `{name}`"));
        ensure!(
            optional("partial_rotary_factor").is_none_or(|part| part == 1.0),
            "`partial_rotary_factor` is not supported"
        );
        let theta = optional("rope_theta").or(theta).unwrap_or(10_000.0);
        let plain = (0..head_width / 2).map(|pair| theta.powf(-2.0 * pair as f64 / head_width as f64));

        let kind = ["rope_type", "type"].into_iter().find_map(|name| settings.get(name)?.as_str());
        let frequencies: Vec<f64> = match kind.unwrap_or("default") {
            // Dynamic scaling starts only beyond the context, where generation is refused.
            "default" | "dynamic" => plain.collect(),
            "linear" => {
                let factor = required("factor")?;
                plain.map(|frequency| frequency / factor).collect()
            }
            // Pairs that turn often in the original context are kept, slow ones are scaled, and others blend.
            "llama3" => {
                let (factor, context) = (required("factor")?, required("original_max_position_embeddings")?);
                let (low, high) = (required("low_freq_factor")?, required("high_freq_factor")?);
                let blend = |frequency: f64| {
                    let kept = ((context * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                    frequency * (kept + (1.0 - kept) / factor)
                };
                plain.map(blend).collect()
            }
            other => bail!("`{other}` rope scaling is not supported, only linear, dynamic and llama3"),
        };
        ensure!(frequencies.iter().all(|frequency| frequency.is_finite()), "the rope settings are not valid");
        Ok(Self { frequencies })
    }

    /// For each position, the cosines of its angles and then their sines.
    pub(crate) fn turns(&self, positions: usize) -> Vec<f32> {
        let mut turns = Vec::new();
        for position in 0..positions {
            let angles = self.frequencies.iter().map(|frequency| position as f64 * frequency);
            turns.extend(angles.clone().map(|angle| angle.cos() as f32));
            turns.extend(angles.map(|angle| angle.sin() as f32));
        }
        turns
    }
}
