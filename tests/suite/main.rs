//! The integration tests: one binary, with a module for each subject.

mod ceremony;
mod check;
mod compare;
mod debug;
mod eval;
mod generator;
mod gpus;
mod hardware;
mod inputs;
mod language;
mod library;
mod machine_code;
mod mechanisms;
mod outputs;
mod passes;
mod pictures;
mod ptx_reference;
mod random;
mod recordings;
mod report;
mod stuck;
mod support;
mod sweep;
mod test_command;
mod transcripts;
mod verdicts;
