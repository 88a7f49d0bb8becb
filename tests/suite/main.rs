//! The integration tests: one binary, with a module for each subject.

mod eval;
mod recordings;
mod support;
mod check;
mod debug;
mod stuck;
mod transcripts;
mod test_command;
mod compare;
mod machine_code;
mod support;
mod sweep;
