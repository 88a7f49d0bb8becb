//! Random control flow: branches, loops of every shape, jumps into cycles, early exits and barriers.

use super::{BLOCK, Generator, SCRATCH_WORDS, Scope, emit};

const DEEPEST: u32 = 3;

impl Generator {
    pub(super) fn statement(&mut self, scope: Scope) {
        self.budget -= 1;
        let inner = Scope { depth: scope.depth + 1, ..scope };
        match self.below(32) {
            0..=2 if scope.depth < DEEPEST => self.branch(inner),
            3..=5 if scope.depth < DEEPEST => self.counted_loop(inner),
            6 if scope.depth < DEEPEST => self.tangle(inner),
            7 => self.jump(scope),
            8 | 9 if self.cooperates && !scope.divergent => self.cooperation(),
            _ => self.work(scope),
        }
    }

    fn statements(&mut self, scope: Scope) {
        (0..=self.below(6)).for_each(|_| self.statement(scope));
    }

    /// A guard, and whether threads may disagree on it.
    fn condition(&mut self) -> (String, bool) {
        let q = self.fresh();
        let not = self.pick(&["", "!"]);
        match self.below(4) {
            0 => return (format!("@{not}{}", self.predicate()), true),
            1 => emit!(self, "and.b32 t{q}, {}, {};\nsetp.eq.u32 q{q}, t{q}, 0;", self.word(), self.pick(&[1, 6, 28])),
            2 => emit!(self, "setp.lt.u32 q{q}, tid, {};", self.below(BLOCK)),
            _ => {
                emit!(self, "setp.lt.u32 q{q}, n, {};", self.below(12));
                return (format!("@{not}q{q}"), false);
            }
        }
        (format!("@{not}q{q}"), true)
    }

    fn branch(&mut self, mut scope: Scope) {
        let ((guard, divergent), other, join) = (self.condition(), self.fresh(), self.fresh());
        scope.divergent |= divergent;
        emit!(self, "{guard} bra L{other};");
        self.statements(scope);
        emit!(self, "bra L{join};\nL{other}:");
        if self.one_in(2) {
            self.statements(scope);
        }
        emit!(self, "L{join}:");
    }

    /// A `continue`, a `break` or an early exit.
    fn jump(&mut self, scope: Scope) {
        let (guard, _) = self.condition();
        match scope.jumps {
            Some(labels) => emit!(self, "{guard} bra L{};", self.pick(&labels)),
            None if self.cooperates || scope.depth == 0 => {}
            None => emit!(self, "{guard} {};", self.pick(&["bra done", "bra done", "exit"])),
        }
    }

    /// A loop of at most 16 trips, whose counter may start next to the end of its type.
    fn counted_loop(&mut self, mut scope: Scope) {
        let [i, trips, bound, step, top, next, after] = [(); 7].map(|()| self.fresh());
        let (bits, kind) = self.pick(&[(32, 't'), (32, 't'), (32, 't'), (64, 'w')]);
        let sign = self.pick(&['s', 'u']);
        let ascends = !self.one_in(3);
        let stride = self.pick(&[1, 1, 1, 2, 3, 64, 1 << 26]);
        let [counter, bound, step] = [i, bound, step].map(|number| format!("{kind}{number}"));
        let ty = format!("{sign}{bits}");
        let delta = if ascends { stride } else { -stride };

        let source = [self.below(12).to_string(), "n".into(), self.word()];
        let choice = self.below(3) as usize;
        emit!(self, "and.b32 t{trips}, {}, 15;", source[choice]);
        let edge = self.pick(&[0, 0, 0, 1i64 << (bits - 1)]).wrapping_add(self.below(9) as i64 * stride - 4 * stride);
        emit!(self, "mov.b{bits} {counter}, {:#x};", self.pick(&[0, edge, edge]) as u64 & u64::MAX >> (64 - bits));
        emit!(self, "mov.s{bits} {step}, {delta};\ncvt.u{bits}.u32 {bound}, t{trips};");
        if self.one_in(4) {
            // A step that the assembler cannot know: `n` is below 16.
            emit!(
                self,
                "shr.u32 t{top}, n, 4;\ncvt.u{bits}.u32 {kind}{next}, t{top};\nadd.{ty} {step}, {step}, {kind}{next};"
            );
        }
        let tests_first = self.one_in(3);
        emit!(
            self,
            "add.{ty} {bound}, {bound}, {};\nmad.lo.{ty} {bound}, {bound}, {step}, {counter};",
            u32::from(!tests_first)
        );
        let test = self.loop_test(&ty, ascends, stride, [&counter, &bound]);

        let may_jump = self.one_in(3);
        scope.divergent |= choice == 2 || may_jump;
        scope.jumps = may_jump.then_some([next, after]);
        scope.counter = (bits == 32).then_some(i);
        emit!(self, "mov.u64 w{top}, in;\nL{top}:");
        if tests_first {
            emit!(self, "{test}\n@!q0 bra L{after};");
        }
        if self.one_in(2) {
            emit!(
                self,
                "ld.global.u32 t{after}, [w{top}+8];\nadd.u32 {0}, {0}, t{after};\nadd.u64 w{top}, w{top}, 36;",
                self.word()
            );
        }
        self.statements(scope);
        emit!(self, "L{next}:\nadd.{ty} {counter}, {counter}, {step};");
        if tests_first {
            emit!(self, "bra L{top};")
        } else {
            emit!(self, "{test}\n@q0 bra L{top};")
        }
        emit!(self, "L{after}:");
        if self.one_in(2) {
            emit!(self, "cvt.u32.u{bits} {}, {counter};", self.word());
        }
    }

    /// The instruction that sets `q0` while the loop goes on. It may first move the bound off the counter's values.
    fn loop_test(&mut self, ty: &str, ascends: bool, stride: i64, [counter, bound]: [&str; 2]) -> String {
        let (strict, loose) = if ascends { (["lt", "gt"], ["le", "ge"]) } else { (["gt", "lt"], ["ge", "le"]) };
        let [forward, mirrored] = self.pick(&[["ne", "ne"], strict, strict, loose]);
        if forward == loose[0] || forward == strict[0] && self.one_in(2) {
            let ones = if ty.ends_with("64") { u64::MAX } else { u32::MAX.into() };
            let greatest = if ty.starts_with('s') { ones >> 1 } else { ones };
            let least = !greatest & ones;
            // The move must not wrap, and a bound within one step of the type's end would let the counter jump over it.
            let steps = match ascends {
                true => [("max", least + 1), ("sub", 1), ("min", greatest - stride as u64)],
                false => [("min", greatest - 1), ("add", 1), ("max", least + stride as u64)],
            };
            steps.into_iter().for_each(|(opcode, value)| emit!(self, "{opcode}.{ty} {bound}, {bound}, {value:#x};"));
        }
        match self.one_in(3) {
            true => format!("setp.{mirrored}.{ty} q0, {bound}, {counter};"),
            false => format!("setp.{forward}.{ty} q0, {counter}, {bound};"),
        }
    }

    /// Blocks that jump to each other at random until their fuel runs out: cycles with several entries, among others.
    fn tangle(&mut self, scope: Scope) {
        let fuel = self.fresh();
        let after = self.fresh();
        let labels: Vec<u64> = (0..=self.below(4)).map(|_| self.fresh()).collect();
        emit!(self, "mov.u32 t{fuel}, {};", self.below(8));
        let (guard, _) = self.condition();
        emit!(self, "{guard} bra L{};", self.pick(&labels));
        for label in &labels {
            emit!(self, "L{label}:\nsub.s32 t{fuel}, t{fuel}, 1;\nsetp.lt.s32 q0, t{fuel}, 0;\n@q0 bra L{after};");
            self.statements(Scope { divergent: true, ..scope });
            let (guard, _) = self.condition();
            emit!(self, "{guard} bra L{};", self.pick(&labels));
        }
        emit!(self, "L{after}:");
    }

    /// Work that needs the whole block to be here.
    fn cooperation(&mut self) {
        let to = self.word();
        let from = self.word();
        let t = self.fresh();
        match self.below(4) {
            0 => emit!(
                self,
                "shfl.sync.{}.b32 {to}, {from}, {}, 31, -1;",
                self.pick(&["bfly", "down", "idx"]),
                self.below(32)
            ),
            1 => emit!(self, "vote.sync.ballot.b32 {to}, {}, -1;", self.predicate()),
            2 => emit!(self, "bar.red.popc.u32 {to}, 0, {};", self.predicate()),
            _ => {
                emit!(self, "xor.b32 t{t}, tid, {};\nmov.u32 t0, tiles;", self.below(BLOCK));
                emit!(self, "mad.lo.u32 t{t}, t{t}, {}, t0;\nst.shared.u32 [tile], {from};", SCRATCH_WORDS * 4);
                emit!(self, "bar.sync 0;\nld.shared.u32 {to}, [t{t}];\nbar.sync 0;");
            }
        }
    }
}
