//! `alloca`. A frame has one size for the whole warp, so what threads take at run time comes from an area of its own in
//! the kernel's frame. The area's first word holds the local address of its first free byte.

use crate::{
    asm::ptx::lower::{
        Outcome,
        builder::{Builder, op, part},
        instruction::Checked,
        place::Place,
    },
    isa::{Modifier, Modifiers, Opcode, Operand, Type, Value, address::Space},
};

/// Four times the whole stack that CUDA gives a thread unless it is asked for more.
const AREA_BYTES: u64 = 4 << 10;
const HEADER_BYTES: u64 = 16;
const DEFAULT_ALIGN: u64 = 8;

impl Builder<'_, '_> {
    pub fn stack(&mut self, it: &Checked) -> Outcome {
        self.uses.allocates = true;
        let address = match it.opcode {
            "alloca" => self.allocate(it)?,
            "stacksave" => self.stack_top(),
            _ => {
                self.set_stack_top(part(it.get("a"), 0, 1));
                return Ok(());
            }
        };
        let address = if it.ty() == Type::U64 { self.widen(address) } else { address };
        self.copy(it.ty(), it.get("d"), address);
        Ok(())
    }

    fn allocate(&mut self, it: &Checked) -> Outcome<Operand> {
        let align = match it.optional("align").map(|align| align.value) {
            // Clang writes 0 for the default.
            Some(Value::Imm(align @ 1..)) => align,
            _ => DEFAULT_ALIGN,
        };
        if !align.is_power_of_two() {
            return Err(self.source.error(it.written("align").span, "an alignment is a power of two"));
        }
        let word = |value: u64| part(Operand::imm(value), 0, 1);
        let top = self.stack_top();
        let furthest = self.compute(op(Opcode::Iadd, &[Type::U32], &[top, word(align - 1)]));
        let start = op(Opcode::Lop, &[Type::B32], &[furthest, word(align.wrapping_neg())]).with(Modifier::And);
        let start = self.compute(start);
        let end = self.compute(op(Opcode::Iadd, &[Type::U32], &[start, part(it.get("bytes"), 0, 1)]));
        let limit = self.stack_area() + HEADER_BYTES + AREA_BYTES;
        for (ty, value, most) in [(it.ty(), it.get("bytes"), AREA_BYTES), (Type::U32, end, limit)] {
            let overflows = self.compare(Modifier::Gt, ty, value, most);
            self.push_if(overflows, op(Opcode::Trap, &[], &[]));
        }
        self.set_stack_top(end);
        Ok(start)
    }

    /// Empties the area, if the kernel has one.
    pub fn start_stack(&mut self) {
        let area = self.area_index();
        if let Some(&address) = self.layout.get(&area) {
            self.set_stack_top(Operand::imm(address + HEADER_BYTES));
        }
    }

    pub fn stack_top(&mut self) -> Operand {
        let (top, header) = (self.temporary(Type::B32), Place::fixed(Space::Local, self.stack_area(), None));
        self.load(header, Type::B32, top, Modifiers::default());
        top
    }

    pub fn set_stack_top(&mut self, top: Operand) {
        let header = Place::fixed(Space::Local, self.stack_area(), None);
        self.store(header, Type::B32, top, Modifiers::default());
    }

    fn stack_area(&mut self) -> u64 {
        let area = self.area_index();
        self.uses.statics.insert(area);
        self.layout.get(&area).copied().unwrap_or(0)
    }

    fn area_index(&mut self) -> usize {
        self.module.hidden_static("%alloca", Space::Local, HEADER_BYTES + AREA_BYTES)
    }
}
