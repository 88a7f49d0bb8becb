//! The integration tests: one binary, with a module for each subject.

mod support;
mod check;
mod debug;
mod stuck;
mod transcripts;
