//! Keeps the driver's compiler from fusing a float multiply with an add, which would change the result.
//!
//! It may fuse only those that name no rounding. Giving them `.rn`, their default, changes nothing else.

const FLOATS: [&str; 6] = ["f32", "f64", "f16", "f16x2", "bf16", "bf16x2"];
const ROUNDINGS: [&str; 4] = ["rn", "rz", "rm", "rp"];

pub fn unfused(ptx: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || "._$%".contains(c);
    let mut text = String::with_capacity(ptx.len());
    for piece in ptx.split_inclusive(|c| !is_in_word(c)) {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        let has_one_of = |modifiers: &[&str]| word.split('.').any(|part| modifiers.contains(&part));
        match piece.split_once('.') {
            Some((opcode @ ("add" | "sub" | "mul"), rest)) if has_one_of(&FLOATS) && !has_one_of(&ROUNDINGS) => {
                text.extend([opcode, ".rn.", rest]);
            }
            _ => text.push_str(piece),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_float_arithmetic_without_a_rounding_gains_one() {
        assert_eq!(
            unfused("L:mul.f32 a,b,c;@p\tsub.ftz.f16x2 a,b,c;"),
            "L:mul.rn.f32 a,b,c;@p\tsub.rn.ftz.f16x2 a,b,c;"
        );
        let untouched = "add.s32 a,b,c; add.rz.f64 a,b,c; atom.global.add.f32 a,[b],c; mov.f32 a,%add.x; // é";
        assert_eq!(unfused(untouched), untouched);
    }
}
