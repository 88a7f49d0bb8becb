//! Why some bytes are not an object. Each reason completes a sentence about the file.

pub type Result<T> = std::result::Result<T, String>;

pub fn damaged(why: impl std::fmt::Display) -> String {
    format!("is damaged: {why}")
}

pub fn too_new(name: &str) -> String {
    format!("uses `{name}`, which only a newer warpsim knows")
}
