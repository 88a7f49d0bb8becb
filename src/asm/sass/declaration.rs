//! Declarations of parameters and variables, and their places in memory.

use super::{
    ast::Declaration,
    mistake::{Mistake, Result},
    numbers,
    scope::{Scope, Symbol},
};
use crate::isa::{Type, Variable, address::Space};

/// Arrays of variables start at a multiple of this, so that the widest loads can read them.
const ARRAY_ALIGNMENT: u64 = 16;

/// One space, filled in the order of the declarations.
pub struct Layout {
    space: Space,
    pub end: u64,
}

impl Layout {
    pub fn new(space: Space, start: u64) -> Self {
        Self { space, end: start }
    }

    /// Places what is declared and puts its name in scope. Gives it with the type of its elements.
    pub fn declare(&mut self, declaration: &Declaration, scope: &mut Scope) -> Result<(Variable, Type)> {
        let name = declaration.name.name()?;
        let span = declaration.name.span;
        let ty = element_type(declaration)?;
        let initial = self.initial_bytes(declaration, ty, scope)?;
        let bytes = match &declaration.count {
            None => ty.bytes().into(),
            Some(None) if declaration.values.is_some() || self.space == Space::Shared => initial.len() as u64,
            Some(None) => return Err(Mistake::new(span, format!("`{name}` needs a size or values"))),
            Some(Some(count)) => u64::from(numbers::count::<u32>(count)?) * u64::from(ty.bytes()),
        };
        let address = self.address(declaration, ty)?;
        let is_new = scope.define(&name, Symbol { space: Some(self.space), address, bytes });
        let variable = Variable { name, space: self.space, address, bytes, initial };
        variable.validate().map_err(|violation| Mistake::new(span, violation.message))?;
        self.end = self.end.max(address + bytes);
        // A disassembly gives each variable its address, and may repeat a name, which its code never uses.
        if !is_new && declaration.address.is_none() {
            return Err(Mistake::new(span, format!("`{}` is declared twice", variable.name)));
        }
        Ok((variable, ty))
    }

    fn address(&self, declaration: &Declaration, ty: Type) -> Result<u64> {
        let Some(written) = &declaration.address else {
            let is_array = declaration.count.is_some() && self.space != Space::Param;
            return Ok(self.end.next_multiple_of(if is_array { ARRAY_ALIGNMENT } else { ty.bytes().into() }));
        };
        match numbers::count(written)? {
            // Shared variables may be laid over one another, as dynamic ones are.
            address if address < self.end && self.space != Space::Shared => {
                Err(Mistake::new(written.span, format!("the first free address is {:#x}", self.end)))
            }
            address => Ok(address),
        }
    }

    fn initial_bytes(&self, declaration: &Declaration, ty: Type, scope: &Scope) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for value in declaration.values.iter().flatten() {
            if !matches!(self.space, Space::Global | Space::Const) || ty == Type::B128 {
                let what = format!("{} {}", declaration.space.it, declaration.ty.it);
                return Err(Mistake::new(value.span, format!("`{what}` takes no initial values")));
            }
            let bits = numbers::immediate(&value.it, ty, ty.bits(), scope)?;
            bytes.extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
        }
        Ok(bytes)
    }
}

fn element_type(declaration: &Declaration) -> Result<Type> {
    let written = declaration.ty;
    let types = || Type::ALL.iter().copied().filter(|ty| ty.bits() >= 8);
    types().find(|ty| ty.name().eq_ignore_ascii_case(&written.it[1..])).ok_or_else(|| {
        Mistake::new(written.span, format!("`{}` is not the type of a variable", written.it))
            .suggest(written.it, types().map(|ty| format!(".{}", ty.name())))
    })
}
