//! Lays the graphs of a kernel's routines out as flat code again.

use std::mem::take;

use super::{BlockId, Cfg, ENTRY, End, Form, forms::opposite};
use crate::isa::{Guard, Instruction, Kernel, Opcode, Origin, Pc, Value};

/// Replaces the kernel's code and labels by those of `routines`.
pub fn emit(kernel: &mut Kernel, routines: Vec<Cfg>) {
    let old_starts: Vec<Pc> = kernel.routines.iter().map(|routine| routine.start).collect();
    (kernel.code, kernel.labels, kernel.keep_rolled) = Default::default();
    for (index, mut cfg) in routines.into_iter().enumerate() {
        kernel.routines[index].start = kernel.code.len() as Pc;
        kernel.routines[index].frame_bytes = cfg.frame_bytes;
        if cfg.form == Form::Virtual {
            let numbering = cfg.numbering.clone();
            cfg.rename(|reg, class| numbering.in_kernel(reg, class));
        }
        Emitter { starts: vec![0; cfg.blocks.len()], cfg, kernel }.routine();
    }
    for call in kernel.code.iter_mut().filter(|instruction| instruction.opcode == Opcode::Call) {
        if let Value::Label(pc) = &mut call.sources[0].value {
            *pc = kernel.routines[old_starts.partition_point(|start| start < pc)].start;
        }
    }
}

struct Emitter<'a> {
    cfg: Cfg,
    kernel: &'a mut Kernel,
    starts: Vec<Pc>,
}

impl Emitter<'_> {
    fn routine(mut self) {
        let first = self.kernel.code.len();
        let leaves: Vec<_> = self.cfg.blocks.iter().map(|block| block.lone_leave()).collect();
        let order: Vec<_> = self.cfg.ids().filter(|&id| id == ENTRY || leaves[id].is_none()).collect();
        for (position, &id) in order.iter().enumerate() {
            self.starts[id] = self.kernel.code.len() as Pc;
            self.kernel.code.extend(take(&mut self.cfg[id].code));
            self.end(id, order.get(position + 1).copied(), &leaves);
        }
        for instruction in &mut self.kernel.code[first..] {
            if let (Opcode::Bra | Opcode::Bssy, Some(block)) = (instruction.opcode, instruction.target()) {
                instruction.sources[0].value = Value::Label(self.starts[block as usize]);
            }
        }
        for (block, &start) in self.cfg.blocks.into_iter().zip(&self.starts) {
            self.kernel.labels.extend(block.labels.into_iter().map(|label| (label, start)));
        }
    }

    fn end(&mut self, id: BlockId, following: Option<BlockId>, leaves: &[Option<Opcode>]) {
        let origin = self.cfg[id].end_origin;
        let last = match self.cfg[id].end {
            End::Leave(opcode) => return self.push(Instruction::new(opcode, &[], &[], &[]), None, origin),
            End::Jump(next) => next,
            // A loop should go round on its guarded branch, not on the unguarded one after it.
            End::Branch { guard, taken, otherwise }
                if Some(taken) == following || Some(otherwise) != following && otherwise <= id && taken > id =>
            {
                self.go(otherwise, leaves[otherwise], Some(opposite(guard)), origin);
                taken
            }
            End::Branch { guard, taken, otherwise } => {
                self.go(taken, leaves[taken], Some(guard), origin);
                otherwise
            }
        };
        if Some(last) != following {
            let origin = if leaves[last].is_some() { self.cfg[last].end_origin } else { origin };
            self.go(last, leaves[last], None, origin);
        }
    }

    fn go(&mut self, target: BlockId, leave: Option<Opcode>, guard: Option<Guard>, origin: Origin) {
        let Some(opcode) = leave else {
            let branch = Instruction::new(Opcode::Bra, &[], &[], &[Value::Label(target as Pc).into()]);
            return self.push(branch, guard, origin);
        };
        self.starts[target] = self.kernel.code.len() as Pc;
        // A trap is reported at its own line, not at the branch that led to it.
        let origin = if opcode == Opcode::Trap { self.cfg[target].end_origin } else { origin };
        self.push(Instruction::new(opcode, &[], &[], &[]), guard, origin);
    }

    fn push(&mut self, instruction: Instruction, guard: Option<Guard>, origin: Origin) {
        self.kernel.code.push(Instruction { guard, origin, ..instruction });
    }
}
