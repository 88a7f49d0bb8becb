//! Into pruned SSA form, by Cytron's method, and out of it again, by copies that coalescing removes.
//!
//! A phi stands for a predicate, a word (a 32-bit register), or a pair that is always written whole. An operand whose
//! words come from different writes is gathered into new consecutive registers by a `MOV` for each part.

use std::mem::take;

use rustc_hash::FxHashSet;

use crate::{
    asm::{
        analysis::{Dominators, Lists, Liveness, Loops},
        cfg::{
            BasicBlock, BlockId, BlockMap, Cfg, Graph, RegForm, Terminator,
            patterns::{as_copy, copy},
            words::{RegClass, indices, named, rename_guard, rename_reads, rename_writes, run_of, words_written},
        },
    },
    isa::{Instruction, Operand, Origin, Reg},
};

/// The form, or the analyses behind it, would outgrow the code many times over. The code is as it was.
pub struct TooComplex;

pub fn construct(cfg: &mut Cfg) -> Result<(), TooComplex> {
    // Preheaders are easier to add now than between phis.
    let dominators = Loops::with_preheaders(cfg).dominators;
    let graph = cfg.graph();
    let variables = place_phis(cfg, &graph, &dominators)?;
    let mut renamer =
        Renamer { current: vec![None; take(&mut cfg.words) as usize], undo: Vec::new(), code: Vec::new(), cfg };
    // The dominators of the present block, each with the length that `undo` had before it.
    let mut open: Vec<(BlockId, usize)> = Vec::new();
    for block in dominators.preorder() {
        while let Some((_, mark)) = open.pop_if(|&mut (above, _)| !dominators.dominates(above, block)) {
            renamer.undo.drain(mark..).rev().for_each(|(word, old)| renamer.current[word] = old);
        }
        open.push((block, renamer.undo.len()));
        renamer.block(block, &variables);
    }
    cfg.form = RegForm::Ssa;
    Ok(())
}

/// Gives each merge a phi, as yet without sources, for each live variable that may differ there. Returns the variables.
fn place_phis(cfg: &mut Cfg, graph: &Graph, dominators: &Dominators) -> Result<BlockMap<Vec<Operand>>, TooComplex> {
    let liveness = Liveness::new(cfg);
    if !liveness.spans.is_empty() {
        return Err(TooComplex);
    }
    let frontiers = dominators.frontiers(graph, cfg.analysis_limit()).ok_or(TooComplex)?;
    let mut steps_left = cfg.analysis_limit();
    let mut sources_left = (1 << 16) + 8 * cfg.instructions().count();
    let mut class_if_single = vec![None; cfg.words as usize + 1];
    for &result in cfg.instructions().flat_map(|it| &it.results) {
        if let Some(Reg { index, words: 1 }) = named(result) {
            class_if_single[index as usize] = Some(RegClass::of(result));
        }
    }
    let writes = cfg.positions().flat_map(|(position, it)| words_written(it).map(move |word| (word, position.block)));
    let writes = Lists::new(cfg.words as usize, writes);

    let mut variables = cfg.block_map(Vec::new());
    let mut visited = cfg.block_map(usize::MAX);
    let mut pending: Vec<BlockId> = Vec::new();
    let live_in_somewhere: FxHashSet<u32> = cfg.ids().flat_map(|block| &liveness.live_in[block]).copied().collect();
    for word in 0..cfg.words as usize {
        let is_pair = class_if_single[word].or(class_if_single[word ^ 1]).is_none();
        let reg = Reg::new(word as u32, if is_pair { 2 } else { 1 });
        if is_pair && word % 2 == 1 || !indices(reg).any(|word| live_in_somewhere.contains(&(word as u32))) {
            continue;
        }
        pending.extend(&writes[word]);
        while let Some(block) = pending.pop() {
            steps_left = steps_left.checked_sub(frontiers[block].len()).ok_or(TooComplex)?;
            for &merge in &frontiers[block] {
                let is_new = std::mem::replace(&mut visited[merge], word) != word;
                if is_new && indices(reg).any(|word| liveness.is_live_in(merge, word)) {
                    sources_left = sources_left.checked_sub(graph.predecessors(merge).count()).ok_or(TooComplex)?;
                    variables[merge].push(class_if_single[word].unwrap_or(RegClass::Register).operand(reg));
                    pending.push(merge);
                }
            }
        }
    }
    for (block, variables) in cfg.blocks.iter_mut().zip(&variables) {
        let origin = block.first_origin();
        let phi = |&variable| Instruction { sources: Default::default(), ..copy(variable, variable, origin) };
        block.phis = variables.iter().map(phi).collect();
    }
    Ok(variables)
}

struct Renamer<'a> {
    cfg: &'a mut Cfg,
    /// The word that holds each old word's value here.
    current: Vec<Option<u32>>,
    undo: Vec<(usize, Option<u32>)>,
    code: Vec<Instruction>,
}

impl Renamer<'_> {
    fn block(&mut self, id: BlockId, variables: &BlockMap<Vec<Operand>>) {
        let mut phis = take(&mut self.cfg[id].phis);
        phis.iter_mut().for_each(|phi| rename_writes(phi, &mut |reg, _| self.write(reg)));
        self.cfg[id].phis = phis;
        for mut instruction in take(&mut self.cfg[id].code) {
            if let Some((to, from)) = as_copy(&instruction) {
                // A copy only gives a value another name.
                indices(to).zip(indices(from)).for_each(|(to, from)| self.set(to, self.current[from]));
                continue;
            }
            let origin = instruction.origin;
            let is_guarded = instruction.guard.is_some();
            rename_reads(&mut instruction, &mut |reg, class| self.read(reg, class, origin));
            rename_writes(&mut instruction, &mut |reg, class| {
                let new = if is_guarded { self.gather(reg, class, origin) } else { self.cfg.new_reg(reg.words) };
                self.assign(reg, new)
            });
            self.code.push(instruction);
        }
        let BasicBlock { mut terminator, terminator_origin: origin, .. } = self.cfg[id];
        rename_guard(terminator.guard_mut(), &mut |reg, class| self.read(reg, class, origin));
        for next in terminator.successors().into_iter().filter(|&next| !variables[next].is_empty()) {
            self.cfg[next].predecessors.push(id);
            for (index, &variable) in variables[next].iter().enumerate() {
                let reg = named(variable).expect("a variable has words");
                let class = RegClass::of(variable);
                let is_defined = self.current[indices(reg)].iter().any(Option::is_some);
                let source = if is_defined { class.operand(self.read(reg, class, origin)) } else { Operand::DISCARD };
                self.cfg[next].phis[index].sources.push(source);
            }
        }
        self.cfg[id].terminator = terminator;
        self.cfg[id].code = take(&mut self.code);
    }

    fn read(&mut self, reg: Reg, class: RegClass, origin: Origin) -> Reg {
        run_of(self.current[indices(reg)].iter().copied()).unwrap_or_else(|| self.gather(reg, class, origin))
    }

    /// A new run that holds copies of whichever of the words have values.
    fn gather(&mut self, reg: Reg, class: RegClass, origin: Origin) -> Reg {
        let gathered = self.cfg.new_reg(reg.words);
        let values = &self.current[indices(reg)];
        let mut first = 0;
        while first < values.len() {
            let pair = values.get(first..first + 2).filter(|_| first % 2 == 0);
            let part = pair.and_then(|pair| run_of(pair.iter().copied())).or(values[first].map(|it| Reg::new(it, 1)));
            let move_part =
                |part: Reg| copy(class.operand(gathered.part(first as u32, part.words)), class.operand(part), origin);
            self.code.extend(part.map(move_part));
            first += part.map_or(1, |part| part.words.into());
        }
        gathered
    }

    fn write(&mut self, reg: Reg) -> Reg {
        let new = self.cfg.new_reg(reg.words);
        self.assign(reg, new)
    }

    fn assign(&mut self, old: Reg, new: Reg) -> Reg {
        indices(old).zip(new.range()).for_each(|(word, holder)| self.set(word, Some(holder)));
        new
    }

    fn set(&mut self, word: usize, holder: Option<u32>) {
        self.undo.push((word, std::mem::replace(&mut self.current[word], holder)));
    }
}

/// Each phi gets a *carrier*: a new register, written on every edge into its block and read at the top.
pub fn destruct(cfg: &mut Cfg) {
    for id in cfg.ids() {
        let phis = take(&mut cfg[id].phis);
        let predecessors = take(&mut cfg[id].predecessors);
        if phis.is_empty() {
            continue;
        }
        let carrier = |phi: &Instruction| {
            let result = phi.results[0];
            RegClass::of(result).operand(cfg.new_reg(named(result).expect("a phi has a result").words))
        };
        let carriers: Vec<_> = phis.iter().map(carrier).collect();
        let copies = phis.iter().zip(&carriers).map(|(phi, &carrier)| copy(phi.results[0], carrier, phi.origin));
        cfg[id].code.splice(0..0, copies);

        let results: FxHashSet<_> = phis.iter().map(|phi| phi.results[0].value).collect();
        for (index, &from) in predecessors.iter().enumerate() {
            let origin = cfg[from].terminator_origin;
            let mut moves: Vec<_> =
                carriers.iter().zip(&phis).map(|(&to, phi)| copy(to, phi.sources[index], origin)).collect();
            moves.retain(|it| it.sources[0] != Operand::DISCARD);
            // The old value of a phi is read before any carrier is written, so that the two can share a register.
            moves.sort_by_key(|it| !results.contains(&it.sources[0].value));
            let edge = match cfg[from].terminator {
                Terminator::Branch { taken, .. } => {
                    cfg.split_edges(&[from], id, if taken == id && id > from { id } else { from + 1 })
                }
                _ => from,
            };
            cfg[edge].code.append(&mut moves);
        }
    }
    cfg.form = RegForm::Virtual;
    cfg.relayout();
}
