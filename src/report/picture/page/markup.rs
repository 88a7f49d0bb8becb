//! The small parts that every section of the page is made of.

use maud::{Markup, html};

use crate::report::words::percent;

pub fn card(title: &str, note: &str, contents: Markup) -> Markup {
    html! { section.card { h2 { (title) } p.note { (prose(note)) } (contents) } }
}

/// Sets what stands between backquotes as code.
pub fn prose(text: &str) -> Markup {
    html! { @for (nth, part) in text.split('`').enumerate() { @if nth % 2 == 0 { (part) } @else { code { (part) } } } }
}

/// A share as a bar. A stall reason's name as `class` gives it that reason's colour.
pub fn meter(share: f64, class: &str) -> Markup {
    html! { span.meter { i class=(class) style=(length("width", share)) {} } }
}

/// A CSS property that is a fraction of its container.
pub fn length(property: &str, fraction: f64) -> String {
    format!("{property}:{:.2}%;", 100.0 * fraction)
}

/// Does not round a small share down to nothing.
pub fn share(fraction: f64) -> String {
    if fraction > 0.0 && fraction < 0.005 { "<1%".to_owned() } else { percent(fraction) }
}
