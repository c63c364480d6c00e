//! The model in f64, a token at a time, with nothing fused and no code in common with the program.

use std::f64::consts::PI;

use crate::random_model::RandomModel;

type Vector = Vec<f64>;

pub(crate) struct Oracle<'a> {
    model: &'a RandomModel,
    /// For each layer, each earlier token's keys and values.
    seen: Vec<Vec<(Vector, Vector)>>,
}

impl<'a> Oracle<'a> {
    pub(crate) fn new(model: &'a RandomModel) -> Self {
        Self { model, seen: vec![Vec::new(); model.size("num_hidden_layers")] }
    }

    /// Reads one more token, and gives the logits of the next.
    pub(crate) fn read(&mut self, token: u32) -> Vector {
        let hidden = self.model.size("hidden_size");
        let mut x = self.weights("model.embed_tokens")[token as usize * hidden..][..hidden].to_vec();
        for layer in 0..self.seen.len() {
            let name = |part: &str| format!("model.layers.{layer}.{part}");
            let position = self.seen[layer].len();

            let normed = self.norm(&name("input_layernorm"), &x);
            let [query, key, value] =
                ["q", "k", "v"].map(|part| self.linear(&name(&format!("self_attn.{part}_proj")), &normed));
            let (query, key) = (self.turn(&query, position), self.turn(&key, position));
            self.seen[layer].push((key, value));
            x = add(&x, &self.linear(&name("self_attn.o_proj"), &self.attend(&query, &self.seen[layer])));

            let normed = self.norm(&name("post_attention_layernorm"), &x);
            let [gate, up] = ["mlp.gate_proj", "mlp.up_proj"].map(|part| self.linear(&name(part), &normed));
            let gated: Vector =
                gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
            x = add(&x, &self.linear(&name("mlp.down_proj"), &gated));
        }
        let head =
            if self.model.config["tie_word_embeddings"] == true { "model.embed_tokens" } else { "lm_head" };
        self.linear(head, &self.norm("model.norm", &x))
    }

    fn weights(&self, name: &str) -> &[f64] {
        &self.model.tensors[&format!("{name}.weight")].elements
    }

    fn linear(&self, name: &str, x: &[f64]) -> Vector {
        self.weights(name).chunks(x.len()).map(|row| dot(row, x)).collect()
    }

    fn norm(&self, name: &str, x: &[f64]) -> Vector {
        let size = (dot(x, x) / x.len() as f64 + self.model.config["rms_norm_eps"].as_f64().unwrap()).sqrt();
        x.iter().zip(self.weights(name)).map(|(x, gain)| x / size * gain).collect()
    }

    fn turn(&self, heads: &[f64], position: usize) -> Vector {
        let half = self.model.size("head_dim") / 2;
        let turned = (0..heads.len()).map(|index| {
            let angle = position as f64 * self.frequency(index % half, half);
            let partner = if index % (2 * half) < half { -heads[index + half] } else { heads[index - half] };
            heads[index] * angle.cos() + partner * angle.sin()
        });
        turned.collect()
    }

    fn frequency(&self, pair: usize, half: usize) -> f64 {
        let config = &self.model.config;
        let rope = config.get("rope_parameters").unwrap_or(&config["rope_scaling"]);
        let number = |name| rope.get(name).unwrap_or(&config[name]).as_f64().unwrap();
        let plain = 1.0 / number("rope_theta").powf(pair as f64 / half as f64);
        if rope["type"] == "linear" {
            return plain / number("factor");
        }
        if rope["rope_type"] != "llama3" {
            return plain;
        }
        let (wavelength, context) = (2.0 * PI / plain, number("original_max_position_embeddings"));
        let (low, high) = (number("low_freq_factor"), number("high_freq_factor"));
        if wavelength < context / high {
            plain
        } else if wavelength > context / low {
            plain / number("factor")
        } else {
            let smooth = (context / wavelength - low) / (high - low);
            (1.0 - smooth) * plain / number("factor") + smooth * plain
        }
    }

    fn attend(&self, queries: &[f64], seen: &[(Vector, Vector)]) -> Vector {
        let width = self.model.size("head_dim");
        let group = self.model.size("num_attention_heads") / self.model.size("num_key_value_heads");
        let mut out = Vec::new();
        for (head, query) in queries.chunks(width).enumerate() {
            let start = head / group * width;
            let scores = seen.iter().map(|(key, _)| dot(query, &key[start..]) / (width as f64).sqrt());
            let weights: Vector = scores.map(f64::exp).collect();
            for index in start..start + width {
                let values: Vector = seen.iter().map(|(_, value)| value[index]).collect();
                out.push(dot(&weights, &values) / weights.iter().sum::<f64>());
            }
        }
        out
    }
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

fn add(left: &[f64], right: &[f64]) -> Vector {
    left.iter().zip(right).map(|(left, right)| left + right).collect()
}
