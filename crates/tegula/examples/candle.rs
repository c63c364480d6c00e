//! One kernel in place of six of candle's operations, in a layer of a model.
//!
//! ```sh
//! cargo run --release -p tegula --features candle --example candle
//! cargo run --release -p tegula --features candle-cuda --example candle
//! ```

use candle_core::{D, Device, Module, Result, Tensor};
use tegula::Arg;
use tegula::prelude::{kernel, parallel};

#[kernel]
fn rms_norm(x: &[f32; (rows, cols)], w: &[f32; cols], y: &mut [f32; (rows, cols)], eps: f32) {
    parallel(rows, |r| {
        let v = x.load((r, cols));
        y.store((r, cols), v * ((v * v).mean(cols) + eps).rsqrt() * w.load(cols));
    });
}

struct RmsNorm {
    weight: Tensor,
    eps: f32,
}

impl Module for RmsNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let rows = x.reshape(((), x.dim(D::Minus1)?))?;
        let outputs =
            tegula::candle::apply(&rms_norm_kernel(), &[&rows, &self.weight], &[Arg::scalar(self.eps)])?;
        outputs[0].reshape(x.shape())
    }
}

pub(crate) fn main() -> Result<()> {
    let device = Device::cuda_if_available(0)?;
    let layer = RmsNorm { weight: Tensor::rand(0.5f32, 1.5, 256, &device)?, eps: 1e-5 };
    let x = Tensor::randn(0.0f32, 1.0, (2, 16, 256), &device)?;

    let scale = (x.sqr()?.mean_keepdim(D::Minus1)? + f64::from(layer.eps))?.sqrt()?;
    let expected = x.broadcast_div(&scale)?.broadcast_mul(&layer.weight)?;
    let error = (layer.forward(&x)? - expected)?.abs()?.max_all()?.to_scalar::<f32>()?;

    println!("on {:?}, the greatest difference from candle's own operations is {error:e}", device.location());
    assert!(error < 1e-4);
    Ok(())
}
