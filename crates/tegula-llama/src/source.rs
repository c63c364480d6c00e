//! Where a model's files come from.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hf_hub::api::sync::{ApiBuilder, ApiError, ApiRepo};
use serde::de::DeserializeOwned;

/// A folder, or a repository of the Hugging Face Hub.
#[derive(Debug)]
pub struct Source {
    name: String,
    repository: Option<ApiRepo>,
}

impl Source {
    /// The folder of this name if there is one, and otherwise the repository.
    pub fn new(name: &str) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self { name: name.into(), repository: None });
        }
        ensure!(
            is_plain(name) && name.split('/').count() <= 2 && !Path::new(name).exists(),
            "`{name}` is neither a folder nor a model's name, such as HuggingFaceTB/SmolLM2-135M-Instruct"
        );
        let mut hub = ApiBuilder::from_env();
        if let Some(token) = std::env::var("HF_TOKEN").ok().filter(|token| !token.is_empty()) {
            hub = hub.with_token(Some(token));
        }
        Ok(Self { name: name.into(), repository: Some(hub.build()?.model(name.into())) })
    }

    /// The path of one of the model's files, which is downloaded if need be.
    pub(crate) fn file(&self, file: &str) -> Result<PathBuf> {
        self.optional_file(file)?.with_context(|| format!("{self} has no {file}"))
    }

    pub(crate) fn optional_file(&self, file: &str) -> Result<Option<PathBuf>> {
        ensure!(is_plain(file), "{self} names a file outside itself: `{file}`");
        let Some(repository) = &self.repository else {
            return Ok(Some(Path::new(&self.name).join(file)).filter(|path| path.exists()));
        };
        let error = match repository.get(file) {
            Ok(path) => return Ok(Some(path)),
            Err(ApiError::RequestError(error)) => match *error {
                ureq::Error::Status(404, _) => return Ok(None),
                ureq::Error::Status(401 | 403, _) => "it does not exist, or needs a token in HF_TOKEN".into(),
                other => other.to_string(),
            },
            Err(other) => other.to_string(),
        };
        bail!("cannot fetch {file} of {self}: {error}")
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.repository.is_some() { "the Hub's repository" } else { "the folder" };
        write!(f, "{kind} `{}`", self.name)
    }
}

/// Whether a path stays below where it starts.
fn is_plain(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
