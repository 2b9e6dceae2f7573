//! Counting for `rdkafka` clients.

#[allow(unsafe_code)]
mod ffi;
mod hook;
mod lookup;
mod moment;
mod racks;
mod reporters;
mod secrets;
mod wire;

pub use hook::Hook;
pub use racks::Racks;
