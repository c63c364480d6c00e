//! SmolLM2-135M-Instruct against `transformers` in f32. `scripts/expected_tokens.py` wrote the cases.

use std::io::{Write, stderr};

use serde::Deserialize;
use tegula_llama::{Checkpoint, Generation, Source, Tokenizer};
use tegula_testing::devices_but;

#[derive(Deserialize)]
struct Expected {
    cases: [Case; 3],
}

#[derive(Deserialize)]
struct Case {
    prompt: String,
    prompt_tokens: Vec<u32>,
    tokens: [u32; 32],
    text: String,
}

#[test]
fn the_first_32_tokens_are_those_of_transformers() {
    let source = Source::new("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap();
    let opened = Checkpoint::open(&source).and_then(|checkpoint| Ok((checkpoint, Tokenizer::open(&source)?)));
    let (checkpoint, tokenizer) = match opened {
        // Unlike `eprintln`, this shows when the test passes.
        Err(error) if is_unavailable(&error) => return writeln!(stderr(), "SKIPPED: {error}").unwrap(),
        opened => opened.unwrap(),
    };
    let expected: Expected = serde_json::from_str(include_str!("smollm2.json")).unwrap();
    for device in devices_but(&["reference", "sm_80", "sm_89", "sm_90"]) {
        for case in &expected.cases {
            let prompt = tokenizer.encode(&case.prompt).unwrap();
            assert_eq!(prompt, case.prompt_tokens);
            let generation = Generation::new(&checkpoint, &device, &prompt, case.tokens.len()).unwrap();
            let tokens: Vec<u32> = generation.map(Result::unwrap).collect();
            assert_eq!(tokens, case.tokens, "after {:?}", case.prompt);
            let mut stream = tokenizer.stream_after(&prompt);
            assert_eq!(
                tokens.iter().map(|&token| stream.push(token).unwrap()).collect::<String>(),
                case.text
            );
        }
    }
}

fn is_unavailable(error: &anyhow::Error) -> bool {
    let message = error.to_string();
    message.starts_with("cannot fetch") || message.starts_with("the Hub's repository")
}
