//! Generation as two recorded graphs: one reads the prompt, and the other makes each further token.

use std::marker::PhantomData;

use anyhow::{Context, Result, bail, ensure};
use safetensors::Dtype;
use tegula::{Device, Graph, Tensor, bf16, f16};

use crate::checkpoint::Checkpoint;
use crate::model::Model;
use crate::weights::{EMBEDDING, Stored};

/// The likeliest tokens after a prompt, one at a time. It does not stop at an end token.
#[derive(Debug)]
pub struct Generation<'a> {
    /// Taken by the first token.
    read_prompt: Option<Graph>,
    step: Graph,
    logits: Tensor<f32>,
    token: Tensor<i64>,
    remaining: usize,
    /// On the CPU, the graphs read the checkpoint's mapped files.
    checkpoint: PhantomData<&'a Checkpoint>,
}

impl<'a> Generation<'a> {
    /// Loads the weights and compiles the kernels for `count` tokens after `prompt`. The model has not run yet.
    pub fn new(checkpoint: &'a Checkpoint, device: &Device, prompt: &[u32], count: usize) -> Result<Self> {
        let (vocabulary, context) = (checkpoint.config().vocabulary, checkpoint.config().context);
        ensure!(!prompt.is_empty(), "the prompt has no tokens");
        if let Some(id) = prompt.iter().find(|&&id| id as usize >= vocabulary) {
            bail!("the prompt has token {id}, but the model knows only {vocabulary} tokens");
        }
        ensure!(
            prompt.len().saturating_add(count) <= context,
            "the prompt's {} tokens and {count} more do not fit the model's context of {context}",
            prompt.len()
        );
        match checkpoint.tensor(EMBEDDING)?.dtype {
            Dtype::BF16 => Self::record::<bf16>(checkpoint, device, prompt, count),
            Dtype::F16 => Self::record::<f16>(checkpoint, device, prompt, count),
            Dtype::F32 => Self::record::<f32>(checkpoint, device, prompt, count),
            other => bail!("{other} weights are not supported, only BF16, F16 and F32"),
        }
    }

    fn record<W: Stored>(
        checkpoint: &'a Checkpoint,
        device: &Device,
        prompt: &[u32],
        count: usize,
    ) -> Result<Self> {
        let mut model = Model::<W>::load(checkpoint, device, prompt.len() + count)?;
        let ids: Vec<i64> = prompt.iter().copied().map(i64::from).collect();
        let prompt = Tensor::from_slice(device, &ids, [ids.len()])?;
        let mut logits = Tensor::zeros(device, [1, checkpoint.config().vocabulary])?;
        let mut token = Tensor::zeros(device, [1])?;

        // SAFETY: A graph keeps its tensors alive. The only other memory that these launches use is the
        // checkpoint's, which is never written, and which is borrowed for as long as the graphs exist.
        let (read_prompt, step) = unsafe {
            (
                device.record_unchecked(|| model.read_prompt(&prompt, &mut logits, &mut token))?,
                device.record_unchecked(|| model.step(&mut logits, &mut token))?,
            )
        };
        device.synchronize()?;
        let read_prompt = Some(read_prompt);
        Ok(Self { read_prompt, step, logits, token, remaining: count, checkpoint: PhantomData })
    }

    /// The scores from which the latest token was chosen.
    pub fn logits(&self) -> Result<Vec<f32>> {
        Ok(self.logits.to_vec()?)
    }

    fn advance(&mut self) -> Result<u32> {
        self.read_prompt.take().as_ref().unwrap_or(&self.step).replay()?;
        u32::try_from(self.token.to_vec()?[0]).ok().context("the model's logits are NaN or infinite")
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Result<u32>> {
        self.remaining = self.remaining.checked_sub(1)?;
        Some(self.advance())
    }
}
