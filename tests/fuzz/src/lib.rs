//! Changes to text that tend to leave it well formed, so that inputs get past the parser and into what follows.

use fastrand::Rng;

const EDGES: [&str; 20] = [
    "0", "1", "2", "3", "7", "31", "32", "33", "64", "255", "256", "1024", "65536", "-1", "2147483647", "2147483648",
    "4294967295", "9223372036854775807", "-9223372036854775808", "18446744073709551615",
];

/// Has the contract of `libfuzzer_sys::fuzz_mutator!`. One change in three is libFuzzer's own.
pub fn mutate_text(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let (mut random, text) = (Rng::with_seed(seed.into()), &data[..size]);
    let changed = match random.u8(..3) {
        0 => change_line(text, &mut random),
        1 => change_word(text, &mut random),
        _ => None,
    };
    match changed.filter(|changed| changed.len() <= most) {
        Some(changed) => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, most),
    }
}

/// Copies, moves or drops a line.
fn change_line(text: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let mut lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    let (from, to) = (random.choice(0..lines.len())?, random.usize(..lines.len()));
    match random.u8(..3) {
        0 => lines.insert(to, lines[from]),
        1 => lines.swap(to, from),
        _ => drop(lines.remove(from)),
    }
    Some(lines.concat())
}

/// Replaces a number with an extreme one, or a word with another that starts alike.
fn change_word(text: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_%$".contains(byte);
    let mut pieces: Vec<_> = text.chunk_by(|a, b| is_in_word(a) == is_in_word(b)).collect();
    let words: Vec<_> = (0..pieces.len()).filter(|&at| is_in_word(&pieces[at][0])).collect();
    let at = *random.choice(&words)?;
    let lead = |at: usize| pieces[at.saturating_sub(1)].last();
    let alike: Vec<_> = words.iter().filter(|&&other| lead(other) == lead(at)).map(|&other| pieces[other]).collect();
    pieces[at] = if pieces[at][0].is_ascii_digit() { random.choice(EDGES)?.as_bytes() } else { random.choice(alike)? };
    Some(pieces.concat())
}
