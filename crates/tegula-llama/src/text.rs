//! Text to tokens, and tokens back to text as they arrive.

use anyhow::{Context, Error, Result};

use crate::source::Source;

/// A model's `tokenizer.json`.
#[derive(Debug)]
pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    pub fn open(source: &Source) -> Result<Self> {
        let path = source.file("tokenizer.json")?;
        let mut tokenizer = tokenizers::Tokenizer::from_file(&path)
            .map_err(Error::from_boxed)
            .with_context(|| format!("cannot read {}", path.display()))?;
        // Some files keep these settings from training.
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        Ok(Self(tokenizer))
    }

    /// The tokens of `text`, after the start token if the model has one.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.0.encode_fast(text, true).map_err(Error::from_boxed)?.get_ids().to_vec())
    }

    /// Decodes the tokens that follow `prompt`.
    pub fn stream_after(&self, prompt: &[u32]) -> TextStream<'_> {
        TextStream { tokenizer: self, tokens: prompt.to_vec(), shown: prompt.len() }
    }

    fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.0.decode(tokens, true).map_err(Error::from_boxed)
    }
}

/// Gives text in whole characters, though a token may end in the middle of one.
///
/// Unlike the stream of `tokenizers`, it gives up what it holds at the end, and carries on after invalid bytes.
#[derive(Debug)]
pub struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
    /// The last piece that was shown, then what is held back. Decoded alone, a token may lose its leading space.
    tokens: Vec<u32>,
    shown: usize,
}

impl TextStream<'_> {
    /// The text that `token` completes, which may be none.
    pub fn push(&mut self, token: u32) -> Result<String> {
        self.tokens.push(token);
        let piece = self.held_back()?;
        if piece.is_empty() || piece.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.tokens.drain(..self.shown);
        self.shown = self.tokens.len();
        Ok(piece)
    }

    /// The text that has not been given yet, with U+FFFD for an unfinished character.
    pub fn held_back(&self) -> Result<String> {
        let (shown, held) = self.tokens.split_at(self.shown);
        match self.tokenizer.decode(&self.tokens)?.strip_prefix(&self.tokenizer.decode(shown)?) {
            Some(piece) => Ok(piece.to_owned()),
            // One invalid byte spoils a whole run of byte tokens, even those already shown.
            None => self.tokenizer.decode(held),
        }
    }
}
