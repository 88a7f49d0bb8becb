//! Recipes: the issue slots that one machine instruction takes, as a description writes them.
//!
//! `[emulated] PART [+ PART]... [latency N | serial N]`, where a part is `[COUNT] PIPELINE[/SLOWDOWN]`; or `free`.

use smallvec::SmallVec;
use toml::Value;

use super::{Pipeline, reader::Parse};

const MAX_SLOTS: u32 = 1000;
const MAX_LATENCY: u32 = 100_000;

/// Consecutive issue slots on one pipeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub count: u32,
    pub pipeline: Pipeline,
    /// Each holds the pipeline so many times as long as a plain instruction.
    pub slowdown: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    pub parts: SmallVec<[Part; 2]>,
    /// From the first slot to the result, where that is not just the last pipeline's latency.
    pub latency: Option<u32>,
    /// Whether the slots are spread over that latency, so that the warp does nothing else meanwhile, as in a subroutine.
    pub serial: bool,
    /// The GPU never had the instruction, and this is an estimate of doing without it.
    pub emulated: bool,
}

impl Recipe {
    pub fn slots(&self) -> u32 {
        self.parts.iter().map(|part| part.count).sum()
    }

    fn from_text(text: &str) -> Option<Self> {
        let mut recipe = Self::default();
        let words: SmallVec<[&str; 16]> = text.split_whitespace().collect();
        let mut words = &words[..];
        if words == ["free"] {
            return Some(recipe);
        }
        if let ["emulated", rest @ ..] = words {
            (recipe.emulated, words) = (true, rest);
        }
        if let [rest @ .., kind @ ("latency" | "serial"), cycles] = words {
            recipe.latency = Some(cycles.parse().ok().filter(|cycles| (1..=MAX_LATENCY).contains(cycles))?);
            (recipe.serial, words) = (*kind == "serial", rest);
        }
        recipe.parts = words.split(|&word| word == "+").map(Part::from_words).collect::<Option<_>>()?;
        (recipe.slots() <= MAX_SLOTS).then_some(recipe)
    }
}

impl Part {
    fn from_words(words: &[&str]) -> Option<Self> {
        let (count, unit) = match words {
            [unit] => (1, unit),
            [count, unit] => (count.parse().ok().filter(|count| (1..=MAX_SLOTS).contains(count))?, unit),
            _ => return None,
        };
        let (name, slowdown) = unit.split_once('/').unwrap_or((unit, "1"));
        let pipeline = Pipeline::ALL[Pipeline::NAMES.iter().position(|&known| known == name)?];
        let slowdown = slowdown.parse().ok().filter(|slowdown| (0.1..=256.0).contains(slowdown))?;
        Some(Self { count, pipeline, slowdown })
    }
}

impl Parse for Recipe {
    type Bounds = ();

    fn parse(value: &Value, (): &()) -> Result<Self, String> {
        value.as_str().and_then(Self::from_text).ok_or_else(|| {
            let pipelines = Pipeline::NAMES.join(", ");
            format!("a recipe such as \"3 alu + sfu/2 latency 96\", of at most {MAX_SLOTS} slots on {pipelines}")
        })
    }
}
