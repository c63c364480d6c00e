//! The measurements so far, kept in a file so that a run can go on where another stopped.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::Outcome;

pub(crate) struct Log {
    path: Option<PathBuf>,
    device: String,
    /// By device, then by case.
    devices: BTreeMap<String, BTreeMap<String, Measurements>>,
}

/// Plans go by the text of their pins, and times are in seconds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Measurements {
    /// Each plan's best time in the search.
    pub(crate) searched: BTreeMap<String, f64>,
    /// The times of the few that were then compared in alternating rounds.
    pub(crate) compared: BTreeMap<String, f64>,
    /// The plan around which the exhaustive search combines values.
    pub(crate) centre: Option<String>,
    /// What `tune` chose, and how long it took.
    pub(crate) tuned: Option<(String, f64)>,
}

impl Log {
    pub(crate) fn open(path: Option<PathBuf>, device: String) -> Outcome<Self> {
        let devices = match path.as_ref().map(fs::read) {
            Some(Ok(bytes)) => serde_json::from_slice(&bytes)?,
            Some(Err(cause)) if cause.kind() != io::ErrorKind::NotFound => return Err(cause.into()),
            _ => BTreeMap::new(),
        };
        Ok(Self { path, device, devices })
    }

    pub(crate) fn case(&mut self, case: &str) -> &mut Measurements {
        self.devices.entry(self.device.clone()).or_default().entry(case.to_owned()).or_default()
    }

    pub(crate) fn seconds(&self, case: &str, pins: &str) -> Option<f64> {
        self.devices.get(&self.device)?.get(case)?.searched.get(pins).copied()
    }

    pub(crate) fn save(&self) -> Outcome {
        let Some(path) = &self.path else { return Ok(()) };
        let next = path.with_added_extension("next");
        fs::write(&next, serde_json::to_vec_pretty(&self.devices)?)?;
        Ok(fs::rename(next, path)?)
    }
}

impl Measurements {
    /// The fastest first.
    pub(crate) fn ranking(&self) -> Vec<&str> {
        let mut plans = Vec::from_iter(&self.searched);
        plans.sort_by(|left, right| left.1.total_cmp(right.1));
        plans.into_iter().map(|(pins, _)| pins.as_str()).collect()
    }
}
