//! How arguments and results get in and out of a function's body, whether it is inlined or a routine of its own.

use std::mem;

use super::{
    Outcome,
    builder::{Activation, Builder, op},
    operand::Held,
    place::{Place, memory_type},
    scope::{Home, Scope, Symbol},
    variable::Shape,
};
use crate::{
    asm::ptx::syntax::ast::{Declaration, Declarator, Directive, Signature},
    diagnostic::Span,
    isa::{Modifier, Modifiers, Opcode, Operand, Type, address::Space},
};

/// A larger `.param` variable lives in the frame.
const MAX_PARCEL_IN_REGISTERS: u64 = 256;
const MAX_PARCEL_BYTES: u64 = 1 << 16;

/// The storage of an argument or a result.
#[derive(Clone, Copy, Debug)]
pub struct Parcel {
    pub place: Place,
    pub bytes: u32,
    pub align: u32,
}

/// A register that stands for an argument or a result, and the parcel through which its value travels.
pub struct Proxy {
    pub lanes: Vec<Held>,
    pub parcel: Parcel,
}

/// The parcels of one call.
#[derive(Default)]
pub struct Parcels {
    pub results: Vec<Parcel>,
    pub arguments: Vec<Parcel>,
}

pub fn has_pragma(directives: &[Directive], pragma: &str) -> bool {
    directives.iter().any(|directive| match directive {
        Directive::Pragma(words) => words.iter().any(|word| word.text == pragma),
        Directive::Tuning(word, _) => word.text == pragma,
    })
}

impl<'a> Builder<'a, '_> {
    pub fn formal_shape(&self, formal: &Declaration) -> Outcome<Shape> {
        self.parameter_shape(formal, &formal.variables[0])
    }

    pub fn parameter_shape(&self, formal: &Declaration, variable: &Declarator) -> Outcome<Shape> {
        let source = self.source;
        let shape = Shape::of(source, formal, variable)?;
        match formal.space.text {
            "reg" | "param" if variable.range.is_some() || variable.initialiser.is_some() => {
                Err(source.error(variable.name.span, "a parameter has one name and no initialiser"))
            }
            "reg" | "param" if shape.bytes > MAX_PARCEL_BYTES => {
                Err(source.error(variable.name.span, format!("a parameter has at most {} KiB", MAX_PARCEL_BYTES >> 10)))
            }
            "reg" | "param" if shape.bytes == 0 => {
                Err(source.unsupported(variable.name.span, "variable argument lists"))
            }
            "reg" | "param" => Ok(shape),
            _ => Err(source.error(formal.space.span, "a parameter is a `.param` or a `.reg`")),
        }
    }

    /// Storage for a `.param` variable: registers, unless it is large or its address is taken.
    pub fn new_parcel(&mut self, shape: &Shape, declaration: Span) -> Outcome<Parcel> {
        let (bytes, align) = (shape.bytes as u32, shape.align.max(4));
        if shape.bytes > MAX_PARCEL_IN_REGISTERS || self.module.addressed_parameters.contains(&declaration) {
            let padded = Shape { align: align.min(16), bytes: shape.bytes.next_multiple_of(4), ..shape.clone() };
            let offset = self.grow_frame(&padded, declaration)?;
            return Ok(Parcel { place: self.frame_place(offset, padded.align), bytes, align });
        }
        let first = self.reserve(bytes.div_ceil(4), if align >= 8 { 2 } else { 1 });
        let parcel = Parcel { place: Place::Registers { first, bytes, offset: 0 }, bytes, align };
        // A structure's padding is never written, and its narrow fields are inserted into what is there.
        for offset in (0..bytes).step_by(4).filter(|_| shape.bytes > shape.ty.bytes().into()) {
            self.store(parcel.place.plus(offset.into()), Type::B32, Operand::imm(0), Modifiers::default());
        }
        Ok(parcel)
    }

    /// Where a signature's results and arguments lie in a frame, and how many bytes they take.
    pub fn frame_slots(&self, signature: &Signature, frame: Modifier) -> Outcome<(Parcels, u64)> {
        let mut end = 0u64;
        let mut slot = |formal| -> Outcome<Parcel> {
            let bytes = self.formal_shape(formal)?.bytes as u32;
            // By size alone, so that a prototype agrees with every function that it can stand for.
            let align = bytes.next_power_of_two().clamp(4, 16);
            let offset = end.next_multiple_of(align.into());
            end = offset + u64::from(bytes.next_multiple_of(4));
            Ok(Parcel { place: Place::fixed(Space::Local, offset, Some(frame)), bytes, align })
        };
        let results = signature.results.iter().map(&mut slot).collect::<Outcome<_>>()?;
        let arguments = signature.parameters.iter().map(&mut slot).collect::<Outcome<_>>()?;
        Ok((Parcels { results, arguments }, end))
    }

    pub fn copy_parcel(&mut self, to: Parcel, from: Parcel) {
        let (mut offset, bytes) = (0, to.bytes.min(from.bytes));
        // Only a kernel's parameter can be less aligned than a word, or have a neighbour in its last one.
        let (align, bytes) =
            if from.align < 4 { (from.align, bytes) } else { (to.align.min(from.align), bytes.next_multiple_of(4)) };
        while offset < bytes {
            let ty = memory_type(1 << align.min(8).min(bytes - offset).ilog2(), false);
            let value = self.temporary(ty);
            self.load(from.place.plus(offset.into()), ty, value, Modifiers::default());
            self.store(to.place.plus(offset.into()), ty, value, Modifiers::default());
            offset += ty.bytes();
        }
    }

    pub fn new_proxy(&mut self, lanes: &[Held], span: Span) -> Outcome<Proxy> {
        let (ty, count) = (lanes[0].ty, lanes.len() as u8);
        let bytes = ty.bytes() * u32::from(count);
        let shape = Shape { ty, lanes: count, dimensions: Vec::new(), align: bytes, bytes: bytes.into() };
        Ok(Proxy { lanes: lanes.to_vec(), parcel: self.new_parcel(&shape, span)? })
    }

    /// Puts a proxy's registers into its parcel.
    pub fn wrap(&mut self, proxy: &Proxy) {
        for (&Held { mut operand, ty }, lane) in proxy.lanes.iter().zip(0..) {
            if ty == Type::Pred {
                operand = self.compute(op(Opcode::Sel, &[Type::B32], &[Operand::imm(1), Operand::imm(0), operand]));
            }
            let place = proxy.parcel.place.plus(lane * i64::from(ty.bytes()));
            self.store(place, memory_type(ty.bytes(), false), operand, Modifiers::default());
        }
    }

    /// Takes a proxy's registers out of its parcel.
    pub fn unwrap(&mut self, proxy: &Proxy) {
        for (&Held { operand, ty }, lane) in proxy.lanes.iter().zip(0..) {
            let value = if ty == Type::Pred { self.temporary(Type::B32) } else { operand };
            let place = proxy.parcel.place.plus(lane * i64::from(ty.bytes()));
            self.load(place, memory_type(ty.bytes(), false), value, Modifiers::default());
            if ty == Type::Pred {
                self.assign(operand, op(Opcode::Isetp, &[Type::U32], &[value, Operand::imm(0)]).with(Modifier::Ne));
            }
        }
    }

    /// Starts lowering a function's body, and gives back the state of the one that was being lowered.
    pub fn enter(&mut self, function: usize, is_inlined: bool) -> Activation<'a> {
        let keeps_loops_rolled = self.module.keeps_loops_rolled
            || has_pragma(&self.module.functions[function].syntax.directives, "nounroll");
        let (scopes, exit) = (vec![Scope::default()], self.new_label());
        mem::replace(
            &mut self.activation,
            Activation { function, scopes, exit, keeps_loops_rolled, is_inlined, ..Activation::default() },
        )
    }

    /// Lowers the body of a `.func`, which takes its arguments from `parcels` and leaves its results there.
    pub fn expand(&mut self, function: usize, parcels: &Parcels, is_inlined: bool) -> Outcome {
        let (outer, frame_top) = (self.enter(function, is_inlined), self.frame_top);
        let outcome = self.expand_body(parcels);
        (self.activation, self.frame_top) = (outer, frame_top);
        outcome
    }

    fn expand_body(&mut self, parcels: &Parcels) -> Outcome {
        let syntax = self.module.functions[self.activation.function].syntax;
        let Some(body) = &syntax.body else { return Ok(()) };
        for (formal, &argument) in syntax.signature.parameters.iter().zip(&parcels.arguments) {
            let proxy = self.declare_formal(formal)?;
            self.copy_parcel(proxy.parcel, argument);
            self.unwrap(&proxy);
        }
        let results = syntax.signature.results.iter().map(|it| self.declare_formal(it)).collect::<Outcome<Vec<_>>>()?;
        let stack_top = self.module.functions[self.activation.function].uses.allocates.then(|| self.stack_top());
        self.block(body);

        let exit = self.activation.exit;
        self.fall_through_to(exit);
        self.place(exit);
        self.move_to(body.closing_brace);
        if let Some(top) = stack_top {
            self.set_stack_top(top);
        }
        for (proxy, &result) in results.iter().zip(&parcels.results) {
            self.wrap(proxy);
            self.copy_parcel(result, proxy.parcel);
        }
        Ok(())
    }

    /// A `.param` is its own parcel, and has no registers to stand for it.
    fn declare_formal(&mut self, formal: &'a Declaration<'a>) -> Outcome<Proxy> {
        let name = formal.variables[0].name;
        self.declare(formal, &formal.variables[0])?;
        match self.lookup(name.text, name.span)? {
            Symbol::Variable { home: Home::Parcel(parcel, _), .. } => Ok(Proxy { lanes: Vec::new(), parcel }),
            _ => {
                let lanes = self.register_lanes(name.text, name.span)?;
                self.new_proxy(&lanes, name.span)
            }
        }
    }
}
