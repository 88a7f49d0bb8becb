//! A GPU simulator: assembles, emulates and times PTX kernels.
#![allow(dead_code, unused_imports)]

mod diagnostic;

mod isa;

mod trace;

mod emu;
