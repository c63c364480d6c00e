//! A checkpoint's tensors, on a device.

use anyhow::{Result, bail, ensure};
use safetensors::Dtype;
use tegula::prelude::*;
use zerocopy::{FromBytes, Immutable};

use crate::checkpoint::Checkpoint;
use crate::config::Config;

pub(crate) const EMBEDDING: &str = "model.embed_tokens.weight";

/// A type in which weights are published.
pub(crate) trait Stored: Float + FromBytes + Immutable + Into<f32> {
    const IN_FILES: Dtype;
}

impl Stored for bf16 {
    const IN_FILES: Dtype = Dtype::BF16;
}

impl Stored for f16 {
    const IN_FILES: Dtype = Dtype::F16;
}

impl Stored for f32 {
    const IN_FILES: Dtype = Dtype::F32;
}

pub(crate) struct Weights<'a, W> {
    pub(crate) embedding: Matrix<'a, W>,
    pub(crate) layers: Vec<Layer<'a, W>>,
    pub(crate) final_gain: Tensor<f32>,
    /// `None` if it is tied to the embedding.
    head: Option<Matrix<'a, W>>,
}

pub(crate) struct Layer<'a, W> {
    pub(crate) attention_gain: Tensor<f32>,
    pub(crate) mlp_gain: Tensor<f32>,
    matrices: [Matrix<'a, W>; 7],
}

pub(crate) enum Matrix<'a, W> {
    /// Read where the file is mapped.
    Mapped(View<'a, W>),
    /// On a GPU, or from a file that does not align its elements.
    Copied(Tensor<W>),
}

impl<'a, W: Stored> Weights<'a, W> {
    pub(crate) fn load(checkpoint: &'a Checkpoint, device: &Device) -> Result<Self> {
        let Config { vocabulary, hidden, layers, tied, .. } = *checkpoint.config();
        let table = |name| Matrix::load(checkpoint, device, name, [vocabulary, hidden]);
        Ok(Self {
            embedding: table(EMBEDDING)?,
            layers: (0..layers)
                .map(|number| Layer::load(checkpoint, device, number))
                .collect::<Result<_>>()?,
            final_gain: load_gain(checkpoint, device, "model.norm.weight")?,
            head: (!tied).then(|| table("lm_head.weight")).transpose()?,
        })
    }

    pub(crate) fn head(&self) -> View<'_, W> {
        self.head.as_ref().unwrap_or(&self.embedding).view()
    }
}

impl<'a, W: Stored> Layer<'a, W> {
    fn load(checkpoint: &'a Checkpoint, device: &Device, number: usize) -> Result<Self> {
        let Config { hidden, inner, heads, kv_heads, head_width, .. } = *checkpoint.config();
        let name = |part| format!("model.layers.{number}.{part}.weight");
        let matrix = |part, shape| Matrix::load(checkpoint, device, &name(part), shape);
        Ok(Self {
            attention_gain: load_gain(checkpoint, device, &name("input_layernorm"))?,
            mlp_gain: load_gain(checkpoint, device, &name("post_attention_layernorm"))?,
            matrices: [
                matrix("self_attn.q_proj", [heads * head_width, hidden])?,
                matrix("self_attn.k_proj", [kv_heads * head_width, hidden])?,
                matrix("self_attn.v_proj", [kv_heads * head_width, hidden])?,
                matrix("self_attn.o_proj", [hidden, heads * head_width])?,
                matrix("mlp.gate_proj", [inner, hidden])?,
                matrix("mlp.up_proj", [inner, hidden])?,
                matrix("mlp.down_proj", [hidden, inner])?,
            ],
        })
    }

    /// Attention's query, key, value and output projections, then the MLP's gate, up and down.
    pub(crate) fn matrices(&self) -> [View<'_, W>; 7] {
        self.matrices.each_ref().map(Matrix::view)
    }
}

impl<'a, W: Stored> Matrix<'a, W> {
    fn load(checkpoint: &'a Checkpoint, device: &Device, name: &str, shape: [usize; 2]) -> Result<Self> {
        let (dtype, bytes) = checkpoint.tensor_of_shape(name, &shape)?;
        ensure!(dtype == W::IN_FILES, "`{name}` is {dtype}, but the embedding is {}", W::IN_FILES);
        Ok(match <[W]>::ref_from_bytes(bytes) {
            Ok(elements) if !device.is_gpu() => Self::Mapped(View::from_slice(elements, shape)?),
            Ok(elements) => Self::Copied(Tensor::from_slice(device, elements, shape)?),
            Err(_) => Self::Copied(Tensor::from_slice(device, &realign(bytes).collect::<Vec<W>>(), shape)?),
        })
    }

    pub(crate) fn view(&self) -> View<'_, W> {
        match self {
            Self::Mapped(view) => *view,
            Self::Copied(tensor) => tensor.view(),
        }
    }
}

/// A norm's weights. They are few, and some checkpoints keep them in a wider type than their matrices.
fn load_gain(checkpoint: &Checkpoint, device: &Device, name: &str) -> Result<Tensor<f32>> {
    fn widen<W: Stored>(bytes: &[u8]) -> Vec<f32> {
        realign(bytes).map(W::into).collect()
    }
    let shape = [checkpoint.config().hidden];
    let gain = match checkpoint.tensor_of_shape(name, &shape)? {
        (Dtype::BF16, bytes) => widen::<bf16>(bytes),
        (Dtype::F16, bytes) => widen::<f16>(bytes),
        (Dtype::F32, bytes) => widen::<f32>(bytes),
        (other, _) => bail!("`{name}` is {other}, which is not supported"),
    };
    Ok(Tensor::from_slice(device, &gain, shape)?)
}

fn realign<W: Stored>(bytes: &[u8]) -> impl Iterator<Item = W> {
    bytes.chunks_exact(size_of::<W>()).flat_map(W::read_from_bytes)
}
