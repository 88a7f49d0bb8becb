//! The integration tests: one binary, with a module for each subject.

mod check;
mod compare;
mod debug;
mod eval;
mod generator;
mod inputs;
mod machine_code;
mod outputs;
mod passes;
mod pictures;
mod random;
mod recordings;
mod stuck;
mod support;
mod sweep;
mod test_command;
mod transcripts;
