//! The spool, through its public API.

#[cfg(unix)]
mod crash;
mod damage;
mod feeding;
#[cfg(unix)]
mod fork;
mod format;
#[cfg(unix)]
mod full_disk;
mod memory;
mod opening;
mod putting;
mod size;
mod support;
