//! What changes the cost of code but never its results: `.PAIRED`, `.UNIFORM`, and the slots of a kernel's setup.

use crate::{
    asm::{
        analysis::{Definitions, Lists, Uniformity, count_reads},
        cfg::{
            Cfg, ENTRY, Site,
            words::{words_read, words_written},
        },
        pipeline::Context,
    },
    isa::{Instruction, Modifier, Opcode, address::Space},
};

/// Marks the products that the GPU's compiler would fuse into all of their readers. Their values stay unfused.
pub fn pair(cfg: &mut Cfg, context: &mut Context) {
    if !context.gpu.compiler.fuses_multiply_add {
        return;
    }
    let (definitions, mut unfused_reads) = (Definitions::new(cfg), count_reads(cfg));
    let may_fuse = |it: &Instruction, opcode| {
        it.opcode == opcode && it.modifiers.which(&[Modifier::Rn, Modifier::Rz, Modifier::Rm, Modifier::Rp]).is_none()
    };
    let mut paired = Vec::new();
    for sum in cfg.instructions().filter(|it| may_fuse(it, Opcode::Fadd)) {
        let products = sum.sources.iter().filter(|source| !source.absolute).filter_map(|&source| {
            let (site, product) = definitions.instruction(cfg, source)?;
            let fuses = may_fuse(product, Opcode::Fmul) && !product.has(Modifier::Sat) && product.ty() == sum.ty();
            fuses.then_some((source.reg()?.index as usize, site))
        });
        if let Some((word, site)) = products.min_by_key(|&(word, _)| unfused_reads[word]) {
            unfused_reads[word] -= 1;
            paired.extend((unfused_reads[word] == 0).then_some(site));
        }
    }
    paired.into_iter().for_each(|site| cfg[site].modifiers = cfg[site].modifiers.with(Modifier::Paired));
}

/// Marks what a scalar unit or uniform datapath would do: integer work that a whole warp reaches together, on values
/// that never passed through a vector register.
pub fn uniform(cfg: &mut Cfg, context: &mut Context) {
    if !context.gpu.has_scalar_unit() {
        return;
    }
    let (uniformity, words) = (Uniformity::new(cfg), cfg.words as usize);
    let is_scalar = |site: Site, it: &Instruction| {
        has_scalar_form(it)
            && uniformity.awaited[site.block()].is_none()
            && words_written(it).all(|word| uniformity.is_uniform(word))
    };
    let readers = Lists::new(words, cfg.sites().flat_map(|(site, it)| words_read(it).map(move |word| (word, site))));
    let vector_work = cfg.sites().filter(|&(site, it)| !is_scalar(site, it));
    let mut pending: Vec<_> = vector_work.flat_map(|(_, it)| words_written(it)).collect();
    let mut is_vector = vec![false; words];
    while let Some(word) = pending.pop() {
        if !std::mem::replace(&mut is_vector[word], true) {
            pending.extend(readers[word].iter().flat_map(|&site: &Site| words_written(&cfg[site])));
        }
    }
    // A special register takes as long to read on either side.
    for it in cfg.instructions_mut().filter(|it| has_scalar_form(it) && it.opcode != Opcode::S2r) {
        if !words_written(it).any(|word| is_vector[word]) {
            it.modifiers = it.modifiers.with(Modifier::Uniform);
        }
    }
}

fn has_scalar_form(it: &Instruction) -> bool {
    use Opcode::*;
    matches!(
        it.opcode,
        Mov | Sel
            | S2r
            | Ldc
            | Iadd
            | Imul
            | Imad
            | Lea
            | Isetp
            | Lop
            | Lop3
            | Plop
            | Shl
            | Shr
            | Shf
            | I2i
            | Popc
            | Flo
            | Brev
    )
}

/// Starts a kernel with a `NOP` for each instruction in which the GPU's own code sets up what this machine has no need
/// of: a stack pointer, a descriptor for global memory, the base of shared memory.
pub fn setup(cfg: &mut Cfg, context: &mut Context) {
    if !cfg.is_kernel {
        return;
    }
    let compiler = &context.gpu.compiler;
    let uses = |space| u32::from(cfg.instructions().any(|it| it.space() == Some(space)));
    let slots = compiler.setup_slots
        + compiler.global_setup_slots * uses(Space::Global).max(uses(Space::Generic))
        + compiler.shared_setup_slots * uses(Space::Shared);
    let entry = &mut cfg[ENTRY];
    let origin = entry.code.first().map_or(entry.end_origin, |first| first.origin);
    let nop = Instruction { origin, ..Instruction::new(Opcode::Nop, &[], &[], &[]) };
    entry.code.splice(0..0, std::iter::repeat_n(nop, slots as usize));
}
