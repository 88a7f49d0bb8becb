//! What a snapshot keeps of one buffer, and how another run's differs from it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    diagnostic::Diagnostic,
    files::Number,
    host::launch::{Element, sha256},
};

/// A buffer of more elements is kept as a sample, with digests that still catch any change.
const MOST_LISTED: usize = 4096;
const SAMPLES: usize = 512;
const PARTS: usize = 32;

const VALUES_A_LINE: usize = 8;

/// How many differing elements a failure shows.
const SHOWN: usize = 8;

/// A buffer's elements.
#[derive(Clone, Copy)]
pub struct BufferContents<'a> {
    pub element: Element,
    pub bytes: &'a [u8],
}

impl BufferContents<'_> {
    fn count(self) -> usize {
        self.bytes.len() / self.element.bytes()
    }

    fn at(self, index: usize) -> u64 {
        self.element.load(self.bytes, index)
    }

    /// The digest of each of the equal parts.
    fn digests(self) -> Vec<(Range<usize>, String)> {
        let length = self.count().div_ceil(PARTS).max(1);
        let runs = self.bytes.chunks(length * self.element.bytes()).zip((0..).step_by(length));
        runs.map(|(run, first)| (first..self.count().min(first + length), sha256(run)[..16].to_owned())).collect()
    }
}

/// What the launch file puts in a buffer, known without keeping a second copy of it.
pub enum Initial {
    /// These bits in every element.
    Fill(u64),
    Digest(String),
}

impl Initial {
    pub fn of(bytes: &[u8]) -> Self {
        Self::Digest(sha256(bytes))
    }

    fn is_still_in(&self, buffer: BufferContents) -> bool {
        match self {
            Self::Fill(bits) => {
                let run = bits.to_le_bytes()[..buffer.element.bytes()].repeat(MOST_LISTED);
                buffer.bytes.chunks(run.len()).all(|chunk| run.starts_with(chunk))
            }
            Self::Digest(digest) => *digest == sha256(buffer.bytes),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BufferRecord {
    #[serde(rename = "type")]
    element: String,
    count: usize,
    /// Lines of `INDEX: VALUE...`. A buffer that the launches leave as the launch file filled it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<String>,
    /// Where the values are a sample: the start of the SHA-256 of each of the buffer's equal parts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    digests: Vec<String>,
}

impl BufferRecord {
    pub fn of(buffer: BufferContents, initial: &Initial) -> Self {
        let element = buffer.element;
        let count = buffer.count();
        let record = Self { element: element.to_string(), count, values: None, digests: Vec::new() };
        if initial.is_still_in(buffer) {
            return record;
        }
        let is_whole = count <= MOST_LISTED;
        let stride = if is_whole { VALUES_A_LINE } else { count.div_ceil(SAMPLES / VALUES_A_LINE) };
        let line = |first: usize| {
            let values: Vec<_> = (first..count).take(VALUES_A_LINE).map(|at| show(element, buffer.at(at))).collect();
            format!("{first:>width$}: {}\n", values.join(" "), width = count.to_string().len())
        };
        let digests = if is_whole { Vec::new() } else { buffer.digests() };
        Self {
            values: Some((0..count).step_by(stride).map(line).collect()),
            digests: digests.into_iter().map(|(_, digest)| digest).collect(),
            ..record
        }
    }

    /// Says what is wrong with a record that someone has edited or merged.
    pub fn check(&self) -> Result<(), String> {
        let listed = self.listed()?;
        let is_whole = listed.iter().map(|&(index, _)| index).eq(0..self.count);
        match &self.values {
            Some(_) if self.digests.is_empty() && !is_whole => {
                Err(format!("it does not list all {} values", self.count))
            }
            _ => Ok(()),
        }
    }

    /// Each value's index and bits.
    fn listed(&self) -> Result<Vec<(usize, u64)>, String> {
        let element = Element::named(&self.element).ok_or_else(|| format!("`{}` is no type", self.element))?;
        let mut listed = Vec::new();
        for line in self.values.iter().flat_map(|values| values.lines()).filter(|line| !line.trim().is_empty()) {
            let numbered = line.split_once(':').and_then(|(first, rest)| Some((first.trim().parse().ok()?, rest)));
            let (first, values): (usize, _) =
                numbered.ok_or_else(|| format!("`{line}` does not start with an index"))?;
            let mut indices = first..self.count;
            for value in values.split_whitespace() {
                let index =
                    indices.next().ok_or_else(|| format!("the line from {first} runs past the buffer's end"))?;
                listed.push((index, parse(element, value).ok_or_else(|| format!("`{value}` is no `{element}`"))?));
            }
        }
        Ok(listed)
    }

    /// How the buffer differs from its record, if it does.
    pub fn difference(
        &self,
        name: &str,
        buffer: BufferContents,
        initial: &Initial,
        initial_bytes: impl FnOnce() -> Result<Vec<u8>, Diagnostic>,
    ) -> Result<Option<String>, Diagnostic> {
        let element = buffer.element;
        let count = buffer.count();
        if element.name() != self.element || count != self.count {
            let was = format!("{} of {}", self.count, self.element);
            return Ok(Some(format!("buffer `{name}` is {count} of {element}, but was {was}")));
        }
        if self.values.is_none() {
            if initial.is_still_in(buffer) {
                return Ok(None);
            }
            let before = initial_bytes()?;
            let (changed, lines) = changes(name, buffer, (0..count).map(|index| (index, element.load(&before, index))));
            let change = format!("{changed} of {count} elements change{lines}");
            return Ok(Some(format!("buffer `{name}` used to be left alone, but {change}")));
        }
        let listed = self.listed().map_err(Diagnostic::error)?;
        let (changed, lines) = changes(name, buffer, listed.iter().copied());
        if self.digests.is_empty() {
            return Ok((changed > 0).then(|| format!("buffer `{name}`: {changed} of {count} elements differ{lines}")));
        }
        let ranges = self.changed_ranges(buffer);
        if changed == 0 && ranges.is_empty() {
            return Ok(None);
        }
        let within = if ranges.is_empty() { String::new() } else { format!(" within {}", ranges.join(", ")) };
        let sampled = listed.len();
        Ok(Some(format!("buffer `{name}` differs{within}; of the {sampled} sampled elements, {changed} differ{lines}")))
    }

    /// The parts whose digests differ, with neighbours joined.
    fn changed_ranges(&self, buffer: BufferContents) -> Vec<String> {
        let parts = buffer.digests().into_iter().enumerate();
        let changed: Vec<_> =
            parts.filter(|(at, (_, digest))| self.digests.get(*at) != Some(digest)).map(|(_, part)| part.0).collect();
        let runs = changed.chunk_by(|before, after| before.end == after.start);
        runs.map(|run| format!("[{}..{}]", run[0].start, run[run.len() - 1].end)).collect()
    }
}

/// How many of the listed elements are different now, and a line for each of the first few.
fn changes(name: &str, buffer: BufferContents, listed: impl Iterator<Item = (usize, u64)>) -> (usize, String) {
    let mut changed = listed.filter(|&(index, before)| buffer.at(index) != before);
    let lines: Vec<_> = changed
        .by_ref()
        .take(SHOWN)
        .map(|(index, before)| {
            let [was, is] = [before, buffer.at(index)].map(|bits| show(buffer.element, bits));
            format!("\n  {name}[{index}] was {was}, is {is}{}", distance(buffer.element, before, buffer.at(index)))
        })
        .collect();
    let more = changed.count();
    (lines.len() + more, lines.concat() + &if more > 0 { format!("\n  and {more} more") } else { String::new() })
}

/// Tells a difference of rounding from a real one.
fn distance(element: Element, before: u64, after: u64) -> String {
    let is_number = |bits| element.decode(bits).float().is_finite();
    match before.abs_diff(after) {
        steps @ ..1000 if element.is_float() && is_number(before) && is_number(after) => format!(" ({steps} ulp)"),
        _ => String::new(),
    }
}

/// The shortest text that gives the same bits back.
fn show(element: Element, bits: u64) -> String {
    if element.decode(bits).float().is_nan() { format!("nan({bits:#x})") } else { element.show(bits) }
}

fn parse(element: Element, text: &str) -> Option<u64> {
    match text.strip_prefix("nan(0x").and_then(|rest| rest.strip_suffix(')')) {
        Some(bits) => u64::from_str_radix(bits, 16).ok(),
        None if element == Element::F64 => text.parse().ok().map(f64::to_bits),
        None if element.is_float() => text.parse::<f32>().ok().map(|value| element.round(value.into())),
        None => element.encode(Number::Integer(text.parse().ok()?)).ok(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_value_comes_back_from_its_text(bits: u64, which in 0..Element::ALL.len()) {
            let element = Element::ALL[which];
            let bits = element.load(&bits.to_le_bytes(), 0);
            prop_assert_eq!(parse(element, &show(element, bits)), Some(bits));
        }

        #[test]
        fn a_change_of_any_one_element_is_caught(count in 1..3 * MOST_LISTED, place: prop::sample::Index) {
            let initial = Initial::Fill(0);
            let mut bytes = vec![1; count];
            let record = BufferRecord::of(BufferContents { element: Element::U8, bytes: &bytes }, &initial);
            let difference = |bytes: &[u8]| {
                record.difference("y", BufferContents { element: Element::U8, bytes }, &initial, || Ok(vec![0; count])).unwrap()
            };
            prop_assert_eq!((record.check(), difference(&bytes)), (Ok(()), None));
            bytes[place.index(count)] = 2;
            prop_assert!(difference(&bytes).is_some());
        }
    }
}
