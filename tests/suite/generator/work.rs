//! Random straight-line work. Each template is filled with registers and constants, and may be put under a guard.

use super::{BLOCK, FINAL_WORDS, GRID, Generator, PREDICATES, SCRATCH_WORDS, Scope, emit};

/// In a template, `(a|b)` is a choice; `R`, `D`, `F`, `G` and `P` are any word, pair, f32, f64 and predicate; `V` is a
/// word, a counter or a constant, `C` a counter if there is one, `K` a constant, `S` a small one; `T`, `W` and `Q` are the
/// template's own temporaries.
const ARITHMETIC: &[&str] = &[
    "(add|sub|mul.lo|mul.hi|min|max).(s32|u32) R, R, V",
    "(add|sub).s32 R, V, R",
    "add.s32 T, R, K; (add|sub).s32 R, T, V",
    "(mul.lo.s32|shl.b32) T, R, S; (add|sub).s32 R, V, T",
    "mad.(lo|hi).(s32|u32) R, R, V, V",
    "(add|sub).sat.s32 R, R, V",
    "(neg.s32|not.b32|popc.b32|clz.b32|brev.b32|bfind.u32) R, R",
    "neg.s32 T, R; (add|sub).s32 R, V, T",
    "mov.u32 R, V",
    "(and|or|xor).b32 R, R, V",
    "(and|or|xor).b32 T, R, V; (and|or|xor).b32 R, V, T",
    "not.b32 T, R; (and|or|xor).b32 R, T, V",
    "(shl.b32|shr.u32|shr.s32) R, R, S",
    "and.b32 T, R, 63; (shl.b32|shr.u32|shr.s32) R, R, T",
    "shf.(l|r).(wrap|clamp).b32 R, R, V, V",
    "bfe.(u32|s32) R, R, S, S",
    "bfi.b32 R, R, V, S, S",
    "and.b32 T, R, 0xffff; prmt.b32 R, R, V, T",
    "(div|rem).(s32|u32) R, R, (1|2|3|7|10|16|641|1000003|0x40000000|0x7fffffff)",
    "(div|rem).u32 R, R, (0x80000000|0xfffffffb)",
    "and.b32 T, R, 0xfff; add.u32 T, T, 1; (div|rem).(s32|u32) R, R, T",
    "add.cc.u32 R, R, V; addc.u32 R, R, V",
    "cvt.u16.u32 h, R; (add.u16|mul.lo.u16|shr.s16) h, h, (0|1|5); cvt.(s32.s16|u32.u16|s32.s8) R, h",
    "selp.b32 R, V, V, P",
    "selp.b32 T, S, (0|1), P; setp.(eq|ne|gt).s32 P, T, (0|1)",
    "setp.(eq|ne|lt|le|gt|ge).(s32|u32) P, R, V",
    "setp.(lt|ne).(and|or|xor).s32 P, R, V, (|!)P",
    "setp.(eq|lt|ge).u32 Q, R, V; (not|mov).pred Q, Q; (and|or|xor).pred P, Q, P",
    "(and|or|xor).pred P, P, P",
    "(not|mov).pred P, P",
    "(add|sub|mul.lo|mul.hi|min).(s64|u64) D, D, (D|D|S|-8)",
    "(and|or|xor).b64 D, D, (D|0xffffffff|-1)",
    "(shl.b64|shr.u64|shr.s64) D, D, S",
    "(div|rem).(s64|u64) D, D, (3|7|8|1000000007|0x123456789ab)",
    "(mul.wide.s32|mul.wide.u32) W, C, (1|4|12|R); add.s64 D, D, W",
    "cvt.(s64.s32|u64.u32) W, C; (shl.b64|mul.lo.s64) W, W, S; add.s64 D, W, D",
    "cvt.(s64.s32|u64.u32) W, C; (add|mul.lo).s64 D, W, (D|-3|W)",
    "mad.wide.(s32|u32) D, C, V, D",
    "cvt.u32.u64 R, D",
    "mov.b64 D, {R, R}",
    "mov.b64 {R, T}, D; add.u32 R, R, T",
    "selp.b64 D, D, D, P",
    "setp.(lt|ne).(s64|u64) P, D, D",
    "(add|sub|mul|div).rn.f32 F, F, (F|F|1.5|-0.0)",
    "fma.(rn|rz).f32 F, F, (F|0.25), (F|3.0)",
    "(neg|abs).f32 f0, F; (add.rn|mul.rn|min).f32 F, f0, F",
    "(neg|abs).f32 f1, F; setp.(lt|geu).f32 P, f1, F",
    "(add|mul).(rn|rn.ftz).f32 f2, F, (F|0.001); cvt.(sat|ftz.sat).f32.f32 F, f2",
    "cvt.rn.f32.(s32|u32) F, R",
    "and.b32 T, R, (255|0xffff); cvt.rn.f32.u32 F, T",
    "and.b32 T, R, (255|0xffffff|0x1ffffff); mad.lo.(s32|u32) R, T, (tid|S|T), V",
    "cvt.(rzi|rni).s32.f32 R, F",
    "(add|sub|mul).rn.f64 G, G, (G|0.5)",
    "(neg|abs).f64 g1, G; fma.rn.f64 G, g1, G, G",
    "cvt.f64.f32 G, F",
    "cvt.rn.f32.f64 F, G",
];

/// `X` is a space, `A` an address in it, and `O` the same with an offset that keeps it aligned to 16 bytes.
const ACCESSES: &[&str] = &[
    "ldX.u32 R, [A]",
    "ldX.(u8|s8|u16|s16) R, [A]",
    "ldX.u32 R, [O]; ldX.u32 R, [O+4]; ldX.u32 R, [O+8]; ldX.u32 R, [O+12]",
    "ldX.u32 R, [O+4]; stX.u32 [A], R; ldX.u32 R, [O]",
    "ldX.v2.u32 {r0, r3}, [O+8]",
    "ldX.v4.u32 {r2, r1, r0, r3}, [O]",
    "ldX.u64 D, [O]",
    "stX.u32 [A], V",
    "stX.u32 [O+(0|4|8)], V",
    "stX.(u8|u16) [A], R",
    "stX.u64 [O+8], D",
    "stX.v4.u32 [O], {R, R, R, R}",
];

const RARE: &[&str] = &[
    "atom.global.(add.u32|max.s32|exch.b32) R, [mine+(0|4)], V",
    "atom.shared.(add.u32|xor.b32) R, [tile+(0|4)], V",
    "ld.volatile.shared.u32 R, [tile+(0|4)]",
    "and.b32 T, R, 511; add.u32 T, T, S; mad.wide.u32 W, T, 4, in; ld.global(|.nc).u32 R, [W+4]",
    "membar.cta",
];

impl Generator {
    pub(super) fn word(&mut self) -> String {
        format!("r{}", self.below(self.words))
    }

    pub(super) fn predicate(&mut self) -> String {
        format!("p{}", self.below(PREDICATES))
    }

    pub(super) fn constant(&mut self) -> String {
        let any = self.below(1 << 32);
        format!("{:#x}", self.pick(&[0, 1, 2, 3, 8, 255, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff, any]))
    }

    pub(super) fn work(&mut self, scope: Scope) {
        let template = match self.below(24) {
            0..=5 => self.access(),
            6 => self.pick(RARE).into(),
            7 if self.one_in(2) => {
                format!("red.global.add.u32 [total+{}], R", GRID * BLOCK * (SCRATCH_WORDS + FINAL_WORDS) * 4)
            }
            7 => return emit!(self, "call ({}), mix, ({}, {});", self.word(), self.word(), self.word()),
            _ => self.pick(ARITHMETIC).into(),
        };
        // The guard is a copy, so that it holds for the whole template even if that changes the predicate.
        let copy = self.fresh();
        let is_guarded = self.one_in(6);
        if is_guarded {
            emit!(self, "{}.pred q{copy}, {};", self.pick(&["mov", "not"]), self.predicate());
        }
        let guard = if is_guarded { format!("@q{copy} ") } else { String::new() };
        for instruction in self.fill(&template, scope).split("; ") {
            emit!(self, "{guard}{instruction};");
        }
    }

    /// Computes an address in the thread's own part of some space, and gives a template that uses it.
    fn access(&mut self) -> String {
        let at = self.fresh();
        let offset = self.below(SCRATCH_WORDS / 4) * 16;
        let (space, base) =
            self.pick(&[(".global", "mine"), (".shared", "tile"), (".shared", "tile"), (".local", "stack")]);
        emit!(self, "and.b32 t{at}, {}, 7;\nadd.u32 t{at}, t{at}, {};", self.word(), self.below(SCRATCH_WORDS - 7));
        if space == ".shared" {
            emit!(self, "shl.b32 t{at}, t{at}, 2;\nadd.u32 t{at}, t{at}, tile;\ncvt.u64.u32 w{at}, t{at};");
        } else {
            emit!(self, "cvt.u64.u32 w{at}, t{at};\nshl.b64 w{at}, w{at}, 2;\nadd.u64 w{at}, w{at}, {base};");
        }
        let template = self.pick(ACCESSES);
        if !template.contains('O') && self.one_in(3) {
            emit!(self, "cvta{space}.u64 w{at}, w{at};");
            return template.replace('X', "").replace('A', &format!("w{at}"));
        }
        let address = if space == ".shared" { format!("t{at}") } else { format!("w{at}") };
        template.replace('X', space).replace('A', &address).replace('O', &format!("{base}+{offset}"))
    }

    fn fill(&mut self, template: &str, scope: Scope) -> String {
        let mut chosen = template.to_owned();
        while let Some((open, close)) = chosen.find('(').zip(chosen.find(')')) {
            let choice = self.pick(&chosen[open + 1..close].split('|').collect::<Vec<_>>()).to_owned();
            chosen.replace_range(open..=close, &choice);
        }
        let own = self.fresh();
        let piece = |letter: char| match (letter, scope.counter) {
            ('C', Some(counter)) => format!("t{counter}"),
            ('V', Some(counter)) if self.one_in(4) => format!("t{counter}"),
            ('K', _) => self.constant(),
            ('V', _) if self.one_in(3) => self.constant(),
            ('V', _) if self.one_in(8) => "n".into(),
            ('R' | 'V' | 'C', _) => self.word(),
            ('S', _) => self.pick(&[0, 1, 2, 3, 4, 12, 30, 31, 32]).to_string(),
            ('P', _) => self.predicate(),
            ('D' | 'F' | 'G', _) => {
                format!("{}{}", letter.to_ascii_lowercase(), self.below(if letter == 'G' { 2 } else { 3 }))
            }
            ('T' | 'W' | 'Q', _) => format!("{}{own}", letter.to_ascii_lowercase()),
            _ => letter.into(),
        };
        chosen.chars().map(piece).collect()
    }
}
