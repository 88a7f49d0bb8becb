//! Probes that follow one access with the next: the latency of each level of memory, and how much each holds.

use super::{Outline, Probe, Reading, fill};

const HOPS: u32 = 256;
const LINE: u32 = 128;

const THROUGH_L1: [&str; 2] = ["ld.global.u32 %value, [%at]", "ld.global.u32 %kept, [%at]"];
const PAST_L1: [&str; 2] = ["ld.global.cg.u32 %value, [%at]", "ld.global.cg.u32 %kept, [%at]"];
const AFTER_STORES: [&str; 2] =
    ["st.global.v4.u32 [%at], {0, 0, 0, 0}; st.global.v4.u32 [%at+16], {0, 0, 0, 0}", PAST_L1[1]];
const ATOMIC: [&str; 2] = [PAST_L1[0], "atom.global.add.u32 %kept, [%at], %kept"];

/// Hops spread over `bytes`, after `blocks` blocks have touched every line of them; with no blocks, nothing has.
fn chase(name: &str, outline: &Outline, bytes: u32, blocks: u32, [warm, hop]: [&str; 2]) -> Probe {
    let hops = HOPS.min(bytes / LINE);
    // An odd number of lines apart, so that the hops fall on every set and channel.
    let stride = ((bytes / LINE / hops - 1) | 1) * LINE;
    let warmed = if blocks == 0 { 0 } else { bytes };
    let values: [(&str, &dyn ToString); 5] =
        [("WARMED", &warmed), ("WARM", &warm), ("HOPS", &hops), ("HOP", &hop), ("STRIDE", &stride)];
    let probe = Probe::new(name, outline, &fill(include_str!("chase.ptx"), &values), Reading::CyclesEach(hops));
    Probe { blocks: blocks.max(1), threads: 256, data_bytes: bytes, ..probe }
}

pub fn probes(outline: &Outline) -> Vec<Probe> {
    let small = outline.l2_bytes / 16;
    let mut probes = vec![
        chase("l2.latency", outline, small, 1, PAST_L1),
        chase("l2.latency_after_other_sms", outline, small, outline.sm_count, PAST_L1),
        chase("l2.latency_after_stores", outline, small, 1, AFTER_STORES),
        chase("atomic.latency", outline, small, 1, ATOMIC),
        chase("dram.latency", outline, 16 << 20, 0, THROUGH_L1),
    ];
    for kibibytes in [16, 64, 128, 192, 256, 384] {
        probes.push(chase(&format!("l1.latency_over_{kibibytes}_kib"), outline, kibibytes << 10, 1, THROUGH_L1));
    }
    for percent in [40, 60, 80, 120] {
        let bytes = outline.l2_bytes / 100 * percent;
        probes.push(chase(&format!("l2.latency_over_{percent}_percent"), outline, bytes, 1, PAST_L1));
    }
    probes
}
