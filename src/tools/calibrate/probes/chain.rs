//! Probes made of one step repeated: alone it shows a latency, and in many warps a rate.

use super::{
    CardSpec,
    probe::{Probe, Reading, fill},
};

/// A step, and the chain that is made of it.
///
/// In its text `%x` is the value to write and `%y` the one written last: they swap places at every step. `%k` never
/// changes, `%z` and `%w` are further values, `%t` and `%u` scratch words, `%d` a scratch pair and `%q` a predicate.
/// `%near` and `%far` are the thread's cells in shared and in global memory.
#[derive(Clone, Copy, Debug)]
pub struct Chain {
    pub name: &'static str,
    pub step: &'static str,
    /// Runs once for each chain, after its values are set.
    pub setup: &'static str,
    pub bits: u32,
    /// The bits that the values start with, and those of `%k`.
    pub start: u64,
    pub constant: u64,
    pub steps_a_trip: u32,
    /// Bytes from one cell to the next, and the log2 of how many neighbouring lanes share one.
    pub stride: u32,
    pub sharing: u32,
    /// The first compute capability that has the step's instructions.
    pub since: u32,
}

/// How many of a chain run together, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct Repetition {
    pub suffix: &'static str,
    pub warps: u32,
    pub chains: u32,
    pub trips: u32,
    pub passes: u32,
}

/// Reads as the cycles from one step to the next.
pub const LATENCY: Repetition = Repetition { suffix: "latency", warps: 1, chains: 1, trips: 8, passes: 2 };
/// Reads as the cycles that the SM takes for each warp's step.
pub const INTERVAL: Repetition = Repetition { suffix: "interval", warps: 32, chains: 4, trips: 8, passes: 2 };

impl Chain {
    pub const fn new(name: &'static str, step: &'static str) -> Self {
        Self {
            name,
            step,
            setup: "",
            bits: 32,
            start: 3,
            constant: 5,
            steps_a_trip: 128,
            stride: 4,
            sharing: 0,
            since: 0,
        }
    }

    pub fn probe(&self, spec: &CardSpec, repetition: Repetition) -> Probe {
        let steps = (self.steps_a_trip / repetition.chains).max(1);
        let each_chain =
            |text: &str, swapped| (0..repetition.chains).map(|chain| instance(text, chain, swapped)).collect();
        let body: String = (0..steps).map(|step| -> String { each_chain(self.step, step % 2 == 1) }).collect();
        let values: [(&str, &dyn ToString); 7] = [
            ("SHARING", &self.sharing),
            ("STRIDE", &self.stride),
            ("SETUP", &each_chain(&self.declarations(), false)),
            ("PASSES", &repetition.passes),
            ("TRIPS", &repetition.trips),
            ("STEPS", &body),
            ("KEEP", &each_chain(&self.keeping(), false)),
        ];
        let reading = Reading::CyclesEach(repetition.trips * steps * repetition.chains * repetition.warps);
        let name = format!("{}.{}", self.name, repetition.suffix);
        let probe = Probe::new(name, spec, &fill(include_str!("chain.ptx"), &values), reading);
        Probe { threads: 32 * repetition.warps, shared_bytes: 32 * self.stride.max(16), ..probe }
    }

    fn declarations(&self) -> String {
        let Self { bits, start, constant, setup, .. } = *self;
        let mut text = format!(".reg .b{bits} %x, %y, %z, %w, %k; .reg .b32 %t, %u; .reg .b64 %d; .reg .pred %q;");
        text += "\n    mov.b32 %t, %zero; mov.b32 %u, %zero;";
        for (name, value) in [("x", start), ("y", start), ("z", start), ("w", start), ("k", constant)] {
            text +=
                &format!("\n    ld.volatile.global.b{bits} %{name}, [%own]; xor.b{bits} %{name}, %{name}, {value:#x};");
        }
        text + setup
    }

    fn keeping(&self) -> String {
        let split = if self.bits == 64 { "mov.b64 {%t, %u}," } else { "mov.b32 %t," };
        ["x", "y", "z", "w"].map(|name| format!("{split} %{name}; lop3.b32 %kept, %kept, %t, %u, 0x96; ")).concat()
    }
}

/// A line of the text, with one chain's registers.
fn instance(text: &str, chain: u32, swapped: bool) -> String {
    let mut pieces = text.split('%');
    let mut line = format!("    {}", pieces.next().unwrap_or_default());
    for piece in pieces {
        let (name, rest) = piece.split_at(piece.find(|c: char| !c.is_alphanumeric()).unwrap_or(piece.len()));
        line += &match name {
            "x" if swapped => format!("%y{chain}{rest}"),
            "y" if swapped => format!("%x{chain}{rest}"),
            _ if name.len() == 1 => format!("%{name}{chain}{rest}"),
            _ => format!("%{piece}"),
        };
    }
    line + "\n"
}
