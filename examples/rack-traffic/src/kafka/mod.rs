//! Counting for `rdkafka` clients.

#[allow(unsafe_code)]
mod ffi;
mod hook;
mod lookup;
mod racks;
mod wire;

pub use hook::Hook;
pub use racks::Racks;
