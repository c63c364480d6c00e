//! The printer, the verifier, the range analysis and the race proof.

mod enumerate;
mod print;
mod race_messages;
mod races;
mod random;
mod ranges;
mod sketch;
mod soundness;
mod verify;
