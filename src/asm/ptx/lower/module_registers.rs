//! Registers at module scope, which PTX before 3.0 allows. Each routine has its own copy of one, and its value crosses
//! calls through local memory.

use super::{
    builder::Builder,
    operand::lane_of,
    passing::{Parcel, Proxy},
    place::Place,
    scope::Symbol,
};
use crate::isa::{Type, address::Space};

/// Room for the widest register.
const SLOT_BYTES: u32 = 16;

impl<'a> Builder<'a, '_> {
    /// The number of this routine's copy.
    pub fn module_register(&mut self, name: &'a str, ty: Type, lanes: u8) -> u32 {
        if !self.in_kernel() {
            let slot = self.module.hidden_static(&format!(".reg {name}"), Space::Local, SLOT_BYTES.into());
            self.module.shared_registers.insert(name, slot);
            self.uses.statics.insert(slot);
        }
        self.own_copy(name, ty, lanes)
    }

    fn own_copy(&mut self, name: &'a str, ty: Type, lanes: u8) -> u32 {
        if !self.module_registers.contains_key(name) {
            let first = self.number(name, ty, lanes);
            self.module_registers.insert(name, first);
        }
        self.module_registers[name]
    }

    pub fn store_shared_registers(&mut self) {
        self.shared_registers().iter().for_each(|proxy| self.wrap(proxy));
    }

    pub fn load_shared_registers(&mut self) {
        self.shared_registers().iter().for_each(|proxy| self.unwrap(proxy));
    }

    /// Those that this kernel's functions use.
    fn shared_registers(&mut self) -> Vec<Proxy> {
        let mut proxies = Vec::new();
        for (name, slot) in self.module.shared_registers.clone() {
            let Some(&address) = self.layout.get(&slot) else { continue };
            let Some(Symbol::Register { ty, lanes, .. }) = self.module.scope.get(name) else { continue };
            let first = self.own_copy(name, ty, lanes);
            proxies.push(Proxy {
                lanes: (0..lanes.into()).map(|lane| lane_of(ty, first, lane)).collect(),
                parcel: Parcel {
                    place: Place::fixed(Space::Local, address, None),
                    bytes: SLOT_BYTES,
                    align: SLOT_BYTES,
                },
            });
        }
        proxies
    }
}
