//! Seeded random kernels, as PTX text with a launch file.
//!
//! They end, have no races and no undefined results, and are legal for `ptxas`, so every way of running one must leave
//! the same bytes in `out`.

mod flow;
mod work;

/// Words of `out` for each thread: first those that it stores to at random, then its final registers.
const SCRATCH_WORDS: u64 = 16;
const FINAL_WORDS: u64 = 16;
const BLOCK: u64 = 64;
const GRID: u64 = 2;
const PREDICATES: u64 = 10;

/// A launch file for the kernel in `source`.
pub fn launch_file(source: &str, seed: u64) -> String {
    let words = GRID * BLOCK * (SCRATCH_WORDS + FINAL_WORDS) + 1;
    let uniform = seed % 13;
    format!(
        "source = \"{source}\"\n\n[buffers]\ninput = {{ type = \"u32\", count = 1024, random = {{ seed = {seed} }} }}\n\
         out = {{ type = \"u32\", count = {words} }}\n\n\
         [[launch]]\ngrid = {GRID}\nblock = {BLOCK}\nargs = [\"input\", \"out\", {uniform}]\n"
    )
}

pub fn kernel(seed: u64) -> String {
    let mut it = Generator { state: seed, ..Generator::default() };
    it.words = it.pick(&[4, 8, 14, 40]);
    it.cooperates = it.one_in(2);
    it.budget = it.pick(&[15, 40, 100]);
    it.begin();
    while it.budget > 0 {
        it.statement(Scope::default());
    }
    it.end();
    format!(
        "{HEAD}{{\n.reg .b32 r<{}>, t<{names}>, tid, n, tile;\n.reg .b64 d<3>, w<{names}>, in, mine, total, stack;\n\
         .reg .f32 f<3>;\n.reg .f64 g<2>;\n.reg .b16 h;\n.reg .pred p<{PREDICATES}>, q<{names}>;\n\
         .shared .align 16 .b8 tiles[{}];\n.local .align 16 .b8 frame[{}];\n{}}}\n",
        it.words,
        BLOCK * SCRATCH_WORDS * 4,
        SCRATCH_WORDS * 4,
        it.text,
        names = it.names + 1,
    )
}

const HEAD: &str = ".version 8.0
.target sm_90
.address_size 64

.func (.reg .b32 mixed) mix(.reg .b32 a, .reg .b32 b)
{
.reg .pred odd;
.reg .b32 low;
mad.lo.u32 mixed, a, 31, b;
and.b32 low, mixed, 1;
setp.ne.u32 odd, low, 0;
@odd ret;
xor.b32 mixed, mixed, a;
ret;
}

.visible .entry random(.param .u64 input, .param .u64 out, .param .u32 uniform)
";

/// What the code around a statement allows.
#[derive(Clone, Copy, Default)]
struct Scope {
    depth: u32,
    /// Whether the threads of a block may be on different paths.
    divergent: bool,
    /// The numbers of the labels that `continue` and `break` go to.
    jumps: Option<[u64; 2]>,
    /// The number of the innermost 32-bit counter.
    counter: Option<u64>,
}

#[derive(Default)]
struct Generator {
    state: u64,
    text: String,
    /// How many general registers it has.
    words: u64,
    /// Whether it has barriers and shuffles; otherwise it has early exits.
    cooperates: bool,
    /// Statements still to write.
    budget: i32,
    /// The last number given to a temporary or a label.
    names: u64,
}

/// Appends formatted lines to the generator's text.
macro_rules! emit {
    ($generator:expr, $($format:tt)*) => {{
        let lines = format!($($format)*);
        $generator.text += &lines;
        $generator.text.push('\n');
    }};
}
use emit;

impl Generator {
    /// SplitMix64.
    fn below(&mut self, bound: u64) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (z ^ z >> 31) % bound
    }

    fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    fn fresh(&mut self) -> u64 {
        self.names += 1;
        self.names
    }

    /// Gives every register, and the thread's shared and local memory, a value.
    fn begin(&mut self) {
        emit!(self, "ld.param.u64 in, [input];\nld.param.u64 total, [out];\nld.param.u32 n, [uniform];");
        emit!(self, "cvta.to.global.u64 in, in;\ncvta.to.global.u64 total, total;\nmov.u64 stack, frame;");
        emit!(self, "mov.u32 tid, %tid.x;\nmov.u32 tile, tiles;\nmad.lo.u32 tile, tid, {}, tile;", SCRATCH_WORDS * 4);
        emit!(self, "mov.u32 t0, %ctaid.x;\nmad.lo.u32 t0, t0, {BLOCK}, tid;");
        emit!(
            self,
            "mad.wide.u32 mine, t0, {}, total;\nmad.wide.u32 w0, t0, 4, in;",
            (SCRATCH_WORDS + FINAL_WORDS) * 4
        );
        for word in 0..self.words {
            match self.below(4) {
                0 => emit!(self, "mov.u32 r{word}, {};", self.constant()),
                1 => emit!(self, "add.u32 r{word}, {}, {word};", self.pick(&["n", "tid"])),
                _ => emit!(self, "ld.global.u32 r{word}, [w0+{}];", word * 52),
            }
        }
        for offset in (0..SCRATCH_WORDS * 4).step_by(16) {
            emit!(self, "st.shared.v4.u32 [tile+{offset}], {{r0, r1, r2, r3}};");
            emit!(self, "st.local.v4.u32 [stack+{offset}], {{r3, r1, r0, r2}};");
        }
        (0..3).for_each(|it| emit!(self, "mov.b64 d{it}, {{r{it}, r3}};\ncvt.rn.f32.s32 f{it}, r{it};"));
        (0..2).for_each(|it| emit!(self, "cvt.rn.f64.s32 g{it}, r{it};"));
        (0..PREDICATES).for_each(|it| emit!(self, "setp.lt.s32 p{it}, {}, {};", self.word(), self.word()));
    }

    /// Stores the registers, a few to each word; some are left out, so that their work is dead.
    fn end(&mut self) {
        emit!(self, "done:");
        (0..PREDICATES).for_each(|it| emit!(self, "@p{it} add.u32 r{0}, r{0}, {1};", it % 4, 1 << it));
        for it in 0..3 {
            emit!(self, "mov.b64 {{t0, n}}, d{it};\nxor.b32 r{it}, r{it}, t0;");
            if it > 0 {
                emit!(self, "add.u32 r3, r3, n;");
            }
            emit!(self, "mov.b32 t0, f{it};\nsetp.num.f32 q0, f{it}, f{it};\n@q0 add.u32 r{it}, r{it}, t0;");
        }
        emit!(self, "mov.b64 {{t0, n}}, g0;\nxor.b32 t0, t0, n;\nsetp.num.f64 q0, g0, g0;\n@q0 add.u32 r0, r0, t0;");
        for word in (0..self.words).rev() {
            match word.checked_sub(FINAL_WORDS) {
                Some(lower) => emit!(self, "mad.lo.u32 r{lower}, r{word}, 33, r{lower};"),
                None if word > 3 && self.one_in(6) => {}
                None => emit!(self, "st.global.u32 [mine+{}], r{word};", (SCRATCH_WORDS + word) * 4),
            }
        }
        emit!(self, "ret;");
    }
}
