//! Keys of a GPU's description, and the overrides that scale them for a what-if trial.

use crate::gpu::{Class, Gpu, Pipeline};

/// The name of a key that every description has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub(super) String);

/// An array of keys, written as the paths of their fields in [`Gpu`], so that the compiler checks them.
macro_rules! keys {
    ($($section:ident $(.$field:ident)+),* $(,)?) => {
        [$({
            let _ = |gpu: &$crate::gpu::Gpu| { let _ = &gpu.$section$(.$field)+; };
            $crate::report::keys::Key(concat!(stringify!($section) $(, ".", stringify!($field))+).to_owned())
        }),*]
    };
}
pub(super) use keys;

impl Key {
    pub fn lanes(pipeline: Pipeline) -> Self {
        Self(format!("pipeline.{pipeline}.lanes"))
    }

    pub fn latency(pipeline: Pipeline) -> Self {
        Self(format!("pipeline.{pipeline}.latency"))
    }

    pub fn recipe(class: Class) -> Self {
        Self(class.key())
    }

    /// `KEY=VALUE`, unless scaling leaves the value as it is.
    fn scaled(&self, gpu: &Gpu, factor: f64) -> Option<String> {
        let entry = gpu.entries.iter().find(|entry| entry.key == self.0).expect("a key is named after its field");
        let (head, old) = match &entry.value {
            &toml::Value::Integer(old) => ("", old as f64),
            &toml::Value::Float(old) => ("", old),
            // A recipe that has a latency of its own ends in it.
            toml::Value::String(recipe) => {
                let (head, cycles) = recipe.split_at(recipe.rfind(' ')? + 1);
                (head, cycles.parse().ok()?)
            }
            _ => return None,
        };
        let new = if entry.is_whole { (old * factor).ceil() } else { old * factor };
        (new != old).then(|| format!("{}={head}{new}", self.0))
    }
}

/// The overrides, as `--set` takes them, that multiply each key by `factor`.
pub fn scaled(gpu: &Gpu, factor: f64, keys: impl IntoIterator<Item = Key>) -> Vec<String> {
    keys.into_iter().filter_map(|key| key.scaled(gpu, factor)).collect()
}
