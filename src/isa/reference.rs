//! Keeps the manual's list of machine instructions the same as `isa/machine.toml`.

use std::{env, fs, path::Path};

use super::{Formal, FormalKind, Opcode};

const PAGE: &str = "book/src/machine-instructions.md";

const HEAD: &str = "\
<!-- Generated from isa/machine.toml by `INSTA_UPDATE=always cargo test isa::reference`. -->
# Machine instructions

These are the instructions that the assembler produces and that [`.sass`](sass.md) spells. They resemble NVIDIA's but
are warpsim's own. An instruction reads all of its sources before it writes a result. A value narrower than 32 bits is
read from a register's low bits, and written extended by its type's sign.

Each form lists the results, then `=`, then the sources. Braces mark an operand that may be left out.

| kind | what stands there |
|---|---|
| `T`, `S` | a value of the first or the second type |
| `W` | a `T`, or a value twice as wide under `.WIDE` |
| `32`, `64` | a value of that width |
| `P` | a predicate |
| `I` | an immediate |
| `A` | an address |
| `L` | a label |
| `F` | a function's name, or a value that holds its address |
| `X` | a special register |
| `R` | a run of registers, with its width: `R8.128` |

Two more modifiers may follow any opcode, and change its cost but never its result. `.UNIFORM` sends it to the scalar
unit, where the GPU has one; `.PAIRED` makes it part of the instruction that uses its result.

| opcode | types | form | modifiers | what it does |
|---|---|---|---|---|
";

fn formal(formal: &Formal) -> String {
    let kind = match formal.kind {
        FormalKind::FirstType => "T",
        FormalKind::SecondType => "S",
        FormalKind::Widened => "W",
        FormalKind::Word => "32",
        FormalKind::Pair => "64",
        FormalKind::Predicate => "P",
        FormalKind::Immediate => "I",
        FormalKind::Address => "A",
        FormalKind::Label => "L",
        FormalKind::Special => "X",
        FormalKind::Registers => "R",
        FormalKind::Function => "F",
    };
    if formal.optional { format!("{{{}:{kind}}}", formal.name) } else { format!("{}:{kind}", formal.name) }
}

fn row(opcode: Opcode) -> String {
    let definition = opcode.definition();
    let list = |formals: &[Formal]| formals.iter().map(formal).collect::<Vec<_>>().join(", ");
    let form = match format!("{} = {}", list(definition.results), list(definition.sources)).trim() {
        "=" => String::new(),
        form => format!("`{form}`"),
    };
    let modifiers: Vec<&str> = definition.modifiers.iter().map(|modifier| modifier.name()).collect();
    let does = definition.does.replace('|', "\\|");
    format!("| `{}` | {} | {form} | {} | {does} |\n", opcode.name(), definition.types, modifiers.join(" "))
}

#[test]
fn the_manual_lists_every_instruction() {
    let page = Opcode::ALL.iter().fold(HEAD.to_owned(), |page, &opcode| page + &row(opcode));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(PAGE);
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "{PAGE} is out of date: run this test with INSTA_UPDATE=always");
}
