//! What an access touches, in transactions or in passes through the banks.

mod addresses;
mod banks;
mod coalesce;
mod counter;
mod memo;

pub use addresses::{AddressForm, Addresses};
pub use coalesce::Transaction;
pub use counter::RequestCounter;
pub use memo::Footprints;
