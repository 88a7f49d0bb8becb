//! The types that instructions work on.

macro_rules! types {
    ($($variant:ident $name:literal $bits:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Type { $($variant,)* }

        impl Type {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name as PTX spells it, without the dot.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn bits(self) -> u32 {
                match self { $(Self::$variant => $bits,)* }
            }
        }
    };
}

types! {
    Pred "pred" 1,
    B1 "b1" 1, B8 "b8" 8, B16 "b16" 16, B32 "b32" 32, B64 "b64" 64, B128 "b128" 128,
    U2 "u2" 2, U4 "u4" 4, U8 "u8" 8, U16 "u16" 16, U32 "u32" 32, U64 "u64" 64, U16x2 "u16x2" 32,
    S2 "s2" 2, S4 "s4" 4, S8 "s8" 8, S16 "s16" 16, S32 "s32" 32, S64 "s64" 64, S16x2 "s16x2" 32,
    F16 "f16" 16, Bf16 "bf16" 16, Tf32 "tf32" 32, F32 "f32" 32, F64 "f64" 64, F16x2 "f16x2" 32, Bf16x2 "bf16x2" 32,
    E4m3 "e4m3" 8, E5m2 "e5m2" 8, E4m3x2 "e4m3x2" 16, E5m2x2 "e5m2x2" 16,
}

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|ty| ty.name() == name)
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// How many 32-bit registers hold it.
    pub fn words(self) -> u8 {
        self.bits().div_ceil(32) as u8
    }

    pub fn is_untyped(self) -> bool {
        (Self::B1..=Self::B128).contains(&self)
    }

    pub fn is_unsigned(self) -> bool {
        (Self::U2..=Self::U16x2).contains(&self)
    }

    pub fn is_signed(self) -> bool {
        (Self::S2..=Self::S16x2).contains(&self)
    }

    pub fn is_float(self) -> bool {
        self >= Self::F16
    }

    /// Whether it is two floats side by side.
    pub fn is_packed_float(self) -> bool {
        matches!(self, Self::F16x2 | Self::Bf16x2 | Self::E4m3x2 | Self::E5m2x2)
    }

    /// The type of a `.WIDE` result.
    pub fn widened(self) -> Self {
        match self {
            Self::U16 => Self::U32,
            Self::S16 => Self::S32,
            Self::U32 => Self::U64,
            Self::S32 => Self::S64,
            other => other,
        }
    }
}
