//! Assembles the `.section` blocks of a PTX text into bytes.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

/// A label's value is its line. Any other name's is this plus its index among the symbols.
const FIRST_SYMBOL: u64 = 1 << 31;

#[derive(Default)]
pub struct DebugSections<'a> {
    contents: FxHashMap<&'a str, Vec<u8>>,
    label_lines: FxHashMap<&'a str, u64>,
    symbols: IndexSet<&'a str>,
    pub line_count: usize,
}

impl<'a> DebugSections<'a> {
    /// Compilers write one label or directive to a line.
    pub fn assemble(ptx: &'a str) -> Self {
        let lines = ptx.lines().map(|line| line.split("//").next().unwrap_or_default().trim());
        let mut sections = Self { line_count: ptx.lines().count(), ..Self::default() };
        for (number, line) in (1..).zip(lines.clone()) {
            if let Some(label) = line.strip_suffix(':') {
                sections.label_lines.insert(label, number);
            }
        }
        let mut current = None;
        for line in lines {
            let (directive, operands) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let bytes = match directive {
                ".section" => {
                    current = operands.split_whitespace().next();
                    continue;
                }
                ".b8" => 1,
                ".b16" => 2,
                ".b32" => 4,
                ".b64" => 8,
                _ => continue,
            };
            let Some(section) = current else { continue };
            for operand in operands.split(',') {
                let value = operand.split('+').map(|term| sections.value(term.trim())).fold(0, u64::wrapping_add);
                sections.contents.entry(section).or_default().extend(&value.to_le_bytes()[..bytes]);
            }
        }
        sections
    }

    fn value(&mut self, term: &'a str) -> u64 {
        if let Ok(number) = term.parse::<i128>() {
            number as u64
        } else if let Some(&line) = self.label_lines.get(term) {
            line
        } else if term.starts_with(".debug_") {
            0
        } else {
            FIRST_SYMBOL + self.symbols.insert_full(term).0 as u64
        }
    }

    /// Empty if there is none of that name.
    pub fn get(&self, name: &str) -> &[u8] {
        self.contents.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn symbol(&self, value: u64) -> Option<&'a str> {
        self.symbols.get_index(value.checked_sub(FIRST_SYMBOL)?.try_into().ok()?).copied()
    }
}
