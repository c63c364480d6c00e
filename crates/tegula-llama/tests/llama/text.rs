//! Streaming, with tokenizers whose tokens cut characters apart.

use serde_json::{Value, json};
use tegula_llama::{Source, Tokenizer};
use tempfile::TempDir;

use crate::random_model::{name_of, write_json};

/// What each of `tokens` shows after the first, which is the prompt, and last what is still held back.
fn pieces(decoder: Value, tokens: &[&str]) -> Vec<String> {
    let id = |token: &str| tokens.iter().position(|&other| other == token).unwrap() as u32;
    let vocab: Value = tokens.iter().map(|&token| (token, id(token))).collect();
    let folder = TempDir::new().unwrap();
    let model = json!({ "type": "BPE", "vocab": vocab, "merges": [] });
    write_json(&folder, "tokenizer.json", &json!({ "model": model, "decoder": decoder }));
    let tokenizer = Tokenizer::open(&Source::new(name_of(&folder)).unwrap()).unwrap();
    let mut stream = tokenizer.stream_after(&[0]);
    let mut pieces: Vec<String> = tokens[1..].iter().map(|token| stream.push(id(token)).unwrap()).collect();
    pieces.push(stream.held_back().unwrap());
    pieces
}

/// Llama 3's, which spells each byte as a character.
fn byte_level() -> Value {
    json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false })
}

/// Llama 2's.
fn sentence_piece() -> Value {
    json!({ "type": "Sequence", "decoders": [
        { "type": "Replace", "pattern": { "String": "▁" }, "content": " " },
        { "type": "ByteFallback" },
        { "type": "Fuse" },
        { "type": "Strip", "content": " ", "start": 1, "stop": 0 },
    ]})
}

#[test]
fn a_character_waits_for_its_last_byte() {
    assert_eq!(pieces(byte_level(), &["a", "ĠcafÃ", "©", "!"]), ["", " café", "!", ""]);
    let sun = ["a", "<0xE2>", "<0x98>", "<0x80>", "<0xC3>", "<0xA9>"];
    assert_eq!(pieces(sentence_piece(), &sun), ["", "", "☀", "", "é", ""]);
}

#[test]
fn leading_spaces_are_kept() {
    assert_eq!(pieces(sentence_piece(), &["▁a", "▁b", "▁", "▁c", "d"]), [" b", " ", " c", "d", ""]);
}

#[test]
fn an_unfinished_character_ends_the_text() {
    assert_eq!(pieces(byte_level(), &["a", "ĠcafÃ"]), ["", " caf\u{FFFD}"]);
}

#[test]
fn the_text_carries_on_after_an_invalid_byte() {
    let tokens = ["a", "<0xC3>", "<0xA9>", "<0xFF>", "▁b", "▁c"];
    assert_eq!(pieces(sentence_piece(), &tokens), ["", "é", "", "\u{FFFD} b", " c", ""]);
}
