//! The forward pass: which kernel runs on which tensors.

use tegula::Result;
use tegula::prelude::*;
use tegula_kernels::attention;

use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::kernels::{
    add_projection, attend_newest, choose, embed, project_gated, project_heads, project_logits,
};
use crate::weights::{Layer, Stored, Weights};

/// A prompt is read this many tokens at a time, which bounds the memory of the activations.
const CHUNK: usize = 256;

/// A model, with the cache and working memory for one text.
pub(crate) struct Model<'a, W> {
    config: &'a Config,
    weights: Weights<'a, W>,
    turns: Tensor<f32>,
    /// Each layer's keys and values.
    cache: Vec<[Tensor<f32>; 2]>,
    length: Tensor<i64>,
    residual: Tensor<f32>,
    queries: Tensor<f32>,
    attended: Tensor<f32>,
    gated: Tensor<f32>,
}

impl<'a, W: Stored> Model<'a, W> {
    /// Loads a model for a text of up to `capacity` tokens.
    pub(crate) fn load(checkpoint: &'a Checkpoint, device: &Device, capacity: usize) -> anyhow::Result<Self> {
        let config = checkpoint.config();
        let Config { hidden, inner, heads, kv_heads, head_width, .. } = *config;
        let weights = Weights::load(checkpoint, device)?;
        let rows = capacity.min(CHUNK);
        let cached = || Tensor::zeros(device, [kv_heads, capacity, head_width]);
        Ok(Self {
            cache: weights.layers.iter().map(|_| Ok([cached()?, cached()?])).collect::<Result<_>>()?,
            turns: Tensor::from_slice(device, &config.rope.turns(capacity), [capacity, 2, head_width / 2])?,
            length: Tensor::zeros(device, [])?,
            residual: Tensor::zeros(device, [rows, hidden])?,
            queries: Tensor::zeros(device, [heads, rows, head_width])?,
            attended: Tensor::zeros(device, [rows, heads * head_width])?,
            gated: Tensor::zeros(device, [rows, inner])?,
            config,
            weights,
        })
    }

    /// Reads the start of the text, and writes the `logits` of what follows it and the likeliest `token`.
    pub(crate) fn read_prompt(
        &mut self,
        prompt: &Tensor<i64>,
        logits: &mut Tensor<f32>,
        token: &mut Tensor<i64>,
    ) -> Result<()> {
        for start in (0..prompt.len()).step_by(CHUNK) {
            let end = prompt.len().min(start + CHUNK);
            self.read(prompt.view().slice(0, start..end)?, Some(end))?;
        }
        self.predict((prompt.len() - 1) % CHUNK, logits, token)
    }

    /// Reads `token` and replaces it with the next. No argument of any launch depends on the position.
    pub(crate) fn step(&mut self, logits: &mut Tensor<f32>, token: &mut Tensor<i64>) -> Result<()> {
        self.read(token.view(), None)?;
        self.predict(0, logits, token)
    }

    /// Takes `ids` through the layers. They end at `end`, or are one token at a position known only to the device.
    fn read(&mut self, ids: View<i64>, end: Option<usize>) -> Result<()> {
        let Config { heads, kv_heads, head_width, eps, .. } = *self.config;
        let (tokens, scale) = (ids.len(), (head_width as f32).sqrt().recip());
        let x = &mut self.residual.view_mut().slice(0, ..tokens)?;
        let queries = &mut self.queries.view_mut().slice(1, ..tokens)?;
        let attended = &mut self.attended.view_mut().slice(0, ..tokens)?;
        let gated = &mut self.gated.view_mut().slice(0, ..tokens)?;

        embed(&ids, &self.weights.embedding.view(), x, &mut self.length)?;
        let (turns, length) = (&self.turns, &self.length);
        for (layer, [keys, values]) in self.weights.layers.iter().zip(&mut self.cache) {
            let Layer { attention_gain, mlp_gain, .. } = layer;
            let [wq, wk, wv, wo, gate, up, down] = &layer.matrices();

            project_heads(x, attention_gain, wq, wk, wv, turns, length, queries, keys, values, eps)?;
            if let Some(end) = end {
                let [keys, values] = [keys, values].map(|cached| cached.view().slice(1, ..end));
                let out = attended.view_mut().reshape([1, tokens, heads, head_width])?;
                let (q, k, v) = (batch_of(queries.view())?, batch_of(keys?)?, batch_of(values?)?);
                attention(&q, &k, &v, &mut out.permute([0, 2, 1, 3])?, scale, true)?;
            } else {
                let grouped = [kv_heads, heads / kv_heads, head_width];
                let (q, mut out) = (queries.view().reshape(grouped)?, attended.view_mut().reshape(grouped)?);
                attend_newest(&q, keys, values, length, &mut out, scale)?;
            }
            add_projection(attended, wo, x)?;
            project_gated(x, mlp_gain, gate, up, gated, eps)?;
            add_projection(gated, down, x)?;
        }
        Ok(())
    }

    fn predict(&self, row: usize, logits: &mut Tensor<f32>, token: &mut Tensor<i64>) -> Result<()> {
        let x = self.residual.view().slice(0, row..=row)?;
        project_logits(&x, &self.weights.final_gain, &self.weights.head(), logits, self.config.eps)?;
        choose(logits, token)
    }
}

/// A batch of one.
fn batch_of(heads: View<f32>) -> Result<View<f32>> {
    heads.reshape([&[1], heads.shape()].concat())
}
