//! The lowering of the forms for which `isa/ptx.toml` names no single machine instruction, by family.

mod arithmetic;
mod call;
mod compare;
mod control;
mod copy;
mod matrix;
mod memory;
mod moves;
mod stack;
mod sync;
mod video;
mod wmma;
