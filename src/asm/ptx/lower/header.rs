//! `.version`, `.target` and `.address_size`.

use super::{
    source::{Result, Source},
    table::Dialect,
};
use crate::asm::ptx::syntax::ast::{Item, Word};

#[derive(Default)]
pub struct ModuleHeader {
    pub dialect: Dialect,
    /// `.target debug`
    pub is_debug: bool,
    /// `.target map_f64_to_f32`
    pub demotes_doubles: bool,
    pub address_size: Option<u32>,
}

impl ModuleHeader {
    /// Takes note of an item, if it is one of the header's.
    pub fn read(&mut self, source: &Source, item: &Item) -> Result {
        match item {
            Item::Version(word) => {
                let numbers = word.text.split_once('.').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
                self.dialect.version = numbers.ok_or_else(|| source.error(word.span, "a version looks like `8.0`"))?;
            }
            Item::Target(words) => words.iter().try_for_each(|&word| self.read_target(source, word))?,
            Item::AddressSize(bits) if [32, 64].contains(&bits.value) => self.address_size = Some(bits.value as u32),
            Item::AddressSize(bits) => return source.refuse(bits.span, "addresses have 32 or 64 bits"),
            _ => {}
        }
        Ok(())
    }

    fn read_target(&mut self, source: &Source, Word { text, span }: Word) -> Result {
        let number = text.strip_prefix("sm_").or(text.strip_prefix("compute_"));
        match (text, number.and_then(|number| number.trim_end_matches(['a', 'f']).parse().ok())) {
            (_, Some(target @ 10..)) => self.dialect.target = target,
            ("debug", _) => self.is_debug = true,
            ("map_f64_to_f32", _) => self.demotes_doubles = true,
            ("texmode_unified" | "texmode_independent", _) => {}
            _ => return Err(source.error(span, format!("unknown target `{text}`")).help("write one like `sm_80`")),
        }
        Ok(())
    }
}

/// The header comes first, once and in order.
pub fn check_order(source: &Source, items: &[Item]) -> Result {
    let rest = match items {
        [Item::Version(_), Item::Target(words), rest @ ..] if words[0].text.contains(char::is_numeric) => rest,
        [Item::Version(version), ..] => {
            let error = source.error(version.span, "`.version` must be followed by `.target` and an architecture");
            return Err(error.help("add a line such as `.target sm_80`"));
        }
        _ => items,
    };
    for (position, item) in rest.iter().skip_while(|item| matches!(item, Item::Target(_))).enumerate() {
        let span = match item {
            Item::Version(word) => word.span,
            Item::Target(words) => words[0].span,
            Item::AddressSize(bits) if position > 0 => bits.span,
            _ => continue,
        };
        return source
            .refuse(span, "`.version`, `.target` and `.address_size` stand once, at the top and in this order");
    }
    Ok(())
}
