//! Replaces a short branch by guards on the instructions that it skips.

use std::mem::take;

use crate::{
    asm::{
        cfg::{BlockId, Cfg, End, Graph, forms::opposite},
        pipeline::Context,
    },
    isa::{Effect, Guard, Instruction, Opcode},
};

pub fn run(cfg: &mut Cfg, context: &mut Context) {
    let graph = cfg.graph();
    for id in cfg.ids() {
        let End::Branch { guard, taken, otherwise } = cfg[id].end else { continue };
        let arms = [(taken, guard), (otherwise, opposite(guard))];
        let [first, second] = arms.map(|(arm, guard)| sequel(cfg, &graph, arm, guard, context));
        let meet = first.unwrap_or(taken) == second.unwrap_or(otherwise);
        // A guarded `EXIT` is as cheap as the guards, and ends the warp sooner.
        let is_open = |join: Option<BlockId>| join.is_none_or(|join| cfg[join].lone_leave().is_none());
        let converts = [(taken, first), (otherwise, second)].map(|(arm, sequel)| {
            // Copies on a loop's way back would cost a second branch.
            let closes_loop =
                sequel.is_some_and(|it| it <= id) && cfg[arm].code.iter().all(|it| it.opcode == Opcode::Mov);
            sequel.filter(|_| meet && is_open(sequel) || closes_loop)
        });
        for ((arm, guard), sequel) in arms.into_iter().zip(converts).rev() {
            let Some(sequel) = sequel else { continue };
            let guarded = take(&mut cfg[arm].code).into_iter().map(|it| Instruction { guard: Some(guard), ..it });
            cfg[id].code.extend(guarded);
            cfg[id].end.retarget(|next| if next == arm { sequel } else { next });
        }
    }
    cfg.prune();
}

/// Where a block goes on, if only its branch reaches it and all that it does can be guarded.
fn sequel(cfg: &Cfg, graph: &Graph, arm: BlockId, guard: Guard, context: &Context) -> Option<BlockId> {
    let (End::Jump(next), code) = (cfg[arm].end, &cfg[arm].code) else { return None };
    let can_be_guarded = |it: &Instruction| {
        it.guard.is_none()
            && !matches!(it.opcode.effect(), Effect::Collective | Effect::Order | Effect::Control)
            && it.preds_written().all(|pred| pred != guard.pred)
    };
    let mut room = Some(context.gpu.compiler.predicated_slots);
    let fits = |it: &Instruction| {
        room = room.and_then(|room| room.checked_sub(context.slots(it)));
        room.is_some() && can_be_guarded(it)
    };
    (!graph.is_merge(arm) && code.iter().all(fits)).then_some(next)
}
