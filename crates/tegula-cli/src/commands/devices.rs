//! `tegula devices`

use tegula::Device;

use crate::error::Result;
use crate::terminal;

pub(crate) fn execute() -> Result<()> {
    let devices = Device::all();
    let best = Device::best();
    let width = devices.iter().map(|device| device.name().len()).max().unwrap_or(0);
    for device in &devices {
        let mark = if best.as_ref().is_ok_and(|best| best == device) { " (the default)" } else { "" };
        terminal::print(format_args!("{device:width$}  {}{mark}", device.description()))?;
    }
    // This is where users look to learn why nothing runs.
    best?;
    if devices.iter().all(|device| device.cuda_index().is_none())
        && let Err(error) = Device::cuda(0)
    {
        terminal::remark(format_args!("note: there is no `cuda` device: {}", error.message()));
    }
    Ok(())
}
