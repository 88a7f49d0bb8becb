//! Sizes as people write them.

/// A whole number, with an optional binary prefix: `16384`, `16K`, `16 KB`, `1.5MiB`.
pub fn parse_size(text: &str) -> Option<u64> {
    if let Ok(whole) = text.parse() {
        return Some(whole);
    }
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let shift = match unit.to_lowercase().as_str() {
        "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    let size = number.trim().parse::<f64>().ok()? * f64::from(1 << shift);
    (size >= 0.0 && size.fract() == 0.0).then_some(size as u64)
}
