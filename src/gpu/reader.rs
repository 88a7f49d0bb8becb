//! Reads typed sections from merged settings, and refuses what is unknown or impossible.

use std::{fmt::Display, ops::RangeInclusive};

use toml::Value;

use super::{
    layers::{Origin, Settings},
    parse_size,
    rules::Broken,
};
use crate::diagnostic::{Diagnostic, Error, Result};

/// One key of a loaded description, for showing.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub value: Value,
    /// Whether it takes no fraction.
    pub is_whole: bool,
    pub unit: &'static str,
    pub origin: Origin,
    pub meaning: &'static str,
}

/// A type that a key may have. An error says what would have been accepted.
pub trait Parse: Default {
    type Bounds;
    const IS_WHOLE: bool = true;

    fn parse(value: &Value, bounds: &Self::Bounds) -> Result<Self, String>;
}

fn within<T: PartialOrd + Display>(value: Option<T>, bounds: &RangeInclusive<T>, kind: &str) -> Result<T, String> {
    value
        .filter(|value| bounds.contains(value))
        .ok_or_else(|| format!("{kind} from {} to {}", bounds.start(), bounds.end()))
}

impl Parse for u32 {
    type Bounds = RangeInclusive<u32>;

    fn parse(value: &Value, bounds: &Self::Bounds) -> Result<Self, String> {
        within(value.as_integer().and_then(|whole| whole.try_into().ok()), bounds, "a whole number")
    }
}

impl Parse for f64 {
    type Bounds = RangeInclusive<f64>;
    const IS_WHOLE: bool = false;

    fn parse(value: &Value, bounds: &Self::Bounds) -> Result<Self, String> {
        within(value.as_float().or(value.as_integer().map(|whole| whole as f64)), bounds, "a number")
    }
}

impl Parse for bool {
    type Bounds = ();

    fn parse(value: &Value, (): &()) -> Result<Self, String> {
        value.as_bool().ok_or_else(|| "true or false".into())
    }
}

impl Parse for String {
    type Bounds = ();

    fn parse(value: &Value, (): &()) -> Result<Self, String> {
        value.as_str().map(Into::into).ok_or_else(|| "a string".into())
    }
}

impl Parse for Vec<u32> {
    type Bounds = RangeInclusive<u32>;

    fn parse(value: &Value, bounds: &Self::Bounds) -> Result<Self, String> {
        let items = value.as_array().ok_or("a list of whole numbers")?;
        items.iter().map(|item| u32::parse(item, bounds).map_err(|each| format!("a list, each item {each}"))).collect()
    }
}

impl Parse for [u32; 3] {
    type Bounds = RangeInclusive<u32>;

    fn parse(value: &Value, bounds: &Self::Bounds) -> Result<Self, String> {
        Vec::parse(value, bounds)?.try_into().map_err(|_| "three numbers, for x, y and z".into())
    }
}

/// The units whose keys take sizes such as `"16K"`.
const SIZE_UNITS: [&str; 2] = ["bytes", "registers"];

fn with_sizes_expanded(value: &Value) -> Value {
    if let Value::Array(items) = value {
        return Value::Array(items.iter().map(with_sizes_expanded).collect());
    }
    let size = value.as_str().and_then(parse_size).and_then(|size| i64::try_from(size).ok());
    size.map_or_else(|| value.clone(), Value::Integer)
}

pub struct Reader {
    settings: Settings,
    is_read: Vec<bool>,
    entries: Vec<Entry>,
    errors: Vec<Diagnostic>,
}

impl Reader {
    pub fn new(settings: Settings) -> Self {
        Self { is_read: vec![false; settings.len()], settings, entries: Vec::new(), errors: Vec::new() }
    }

    /// Notes an error and gives the type's default where the value will not do, so that one run reports them all.
    pub fn read<T: Parse>(&mut self, key: String, bounds: T::Bounds, unit: &'static str, meaning: &'static str) -> T {
        let Some((index, _, setting)) = self.settings.get_full(&key) else {
            self.errors.push(Diagnostic::error(format!("the description lacks `{key}`")));
            return T::default();
        };
        self.is_read[index] = true;
        let value =
            if SIZE_UNITS.contains(&unit) { with_sizes_expanded(&setting.value) } else { setting.value.clone() };
        let parsed = T::parse(&value, &bounds).unwrap_or_else(|wanted| {
            self.errors
                .push(setting.error(format!("`{key}` cannot be {}", setting.value), format!("expected {wanted}")));
            T::default()
        });
        self.entries.push(Entry {
            key,
            value,
            is_whole: T::IS_WHOLE,
            unit,
            origin: setting.origin,
            meaning: meaning.trim(),
        });
        parsed
    }

    /// `rules` tie keys together, so they are asked only once each key is sound by itself.
    pub fn finish(mut self, rules: impl FnOnce() -> Vec<Broken>) -> Result<Vec<Entry>> {
        for ((key, setting), _) in self.settings.iter().zip(&self.is_read).filter(|(_, is_read)| !**is_read) {
            let unknown = setting.error(format!("unknown key `{key}`"), "not a key of a GPU description");
            let known = self.entries.iter().map(|entry| &entry.key);
            self.errors.push(unknown.help("`warpsim gpus NAME` lists every key").suggest(key, known));
        }
        if self.errors.is_empty() {
            self.errors = rules().iter().map(|broken| self.blame(broken)).collect();
        }
        if self.errors.is_empty() { Ok(self.entries) } else { Err(Error::refused(self.errors)) }
    }

    /// Points at whichever of the rule's keys was set last.
    fn blame(&self, broken: &Broken) -> Diagnostic {
        let settings = broken.keys.iter().rev().filter_map(|key| self.settings.get_key_value(key));
        let (key, setting) = settings.max_by_key(|(_, setting)| setting.layer).expect("rules name real keys");
        setting.error(format!("`{key}` cannot be {}", setting.value), &broken.rule)
    }
}

/// Declares a section: `key: Type [bounds] = "unit",` for each key, whose one-line doc comment is its meaning.
macro_rules! section {
    ($(#[$about:meta])* $name:ident {
        $(#[doc = $meaning:literal] $key:ident: $ty:ty $([$bounds:expr])? $(= $unit:literal)?,)*
    } $(with { $($part:ident: $part_ty:ty,)* })?) => {
        $(#[$about])*
        #[derive(Clone, Debug)]
        pub struct $name {
            $(#[doc = $meaning] pub $key: $ty,)*
            $($(pub $part: $part_ty,)*)?
        }

        impl $name {
            pub(in crate::gpu) fn read(prefix: &str, reader: &mut $crate::gpu::reader::Reader) -> Self {
                let key = |name| [prefix, ".", name].concat();
                Self {
                    $($key: reader.read(key(stringify!($key)), section!(@or $($bounds)?), concat!($($unit)?), $meaning),)*
                    $($($part: <$part_ty>::read(&section!(@prefix prefix key $part), reader),)*)?
                }
            }
        }
    };
    (@or) => { () };
    (@or $bounds:expr) => { $bounds };
    // The keys of a part called `cache` stand in the section itself.
    (@prefix $prefix:ident $key:ident cache) => { $prefix };
    (@prefix $prefix:ident $key:ident $part:ident) => { $key(stringify!($part)) };
}

/// Declares a named policy: an enum, with the word for each variant.
macro_rules! policy {
    ($(#[$about:meta])* $name:ident { $($(#[$each:meta])* $variant:ident $word:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($(#[$each])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
            pub const NAMES: &[&str] = &[$($word,)*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(Self::NAMES[*self as usize])
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::ALL[0]
            }
        }

        impl $crate::gpu::reader::Parse for $name {
            type Bounds = ();

            fn parse(value: &toml::Value, (): &()) -> Result<Self, String> {
                let index = Self::NAMES.iter().position(|&name| Some(name) == value.as_str());
                index.map(|index| Self::ALL[index]).ok_or_else(|| format!("one of {}", Self::NAMES.join(", ")))
            }
        }
    };
}

pub(super) use {policy, section};
