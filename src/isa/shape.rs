//! The size of a launch.

use std::{fmt, num::NonZeroU32, str::FromStr};

use serde::{Deserialize, Serialize};

/// A size or a position in x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent(pub [u32; 3]);

impl Extent {
    pub fn count(self) -> u64 {
        self.0.iter().fold(1, |count: u64, &size| count.saturating_mul(size.into()))
    }

    /// The position of an element, counting along x first.
    pub fn position(self, index: u64) -> Self {
        let [x, y, _] = self.0.map(u64::from);
        Self([index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32))
    }
}

/// `16`, `16,8` or `16x8x2`.
impl FromStr for Extent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sizes: Result<Vec<NonZeroU32>, _> = text.split([',', 'x']).map(|size| size.trim().parse()).collect();
        let sizes = sizes.ok().filter(|sizes| sizes.len() <= 3).ok_or("expected one, two or three sizes above zero")?;
        Ok(Self([0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |size| size.get()))))
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(f, "({x}, {y}, {z})")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchShape {
    pub grid: Extent,
    pub block: Extent,
    pub dynamic_shared_bytes: u32,
}

impl LaunchShape {
    pub fn warps_per_block(&self, warp_width: u32) -> u32 {
        self.block.count().div_ceil(warp_width.into()) as u32
    }
}
