// The README and the pages in docs/ as rustdoc pages, whose examples run as doctests.
//
// A page links by reference, and defines each label at its foot as a path in the repository. Here
// every page follows guide/links.md, which defines the same labels as rustdoc paths. Markdown keeps
// the first definition of a label, so the links work in both places, as .ci/links checks.
//
// Doctests go without those definitions, so that a failure names the page and its true line. They
// need no feature gates, since a dev-dependency turns every feature on.

#![cfg_attr(not(doctest), doc = include_str!("guide/links.md"))]
#![cfg_attr(not(doctest), doc = include_str!("guide/speed.md"))]
#![doc = include_str!("../README.md")]

/// Makes a module of each file in `docs/` that is named.
macro_rules! pages {
    ($($(#[$attribute:meta])* $page:ident,)*) => {$(
        $(#[$attribute])*
        #[cfg_attr(not(doctest), doc = include_str!("guide/links.md"))]
        #[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))]
        pub mod $page {}
    )*};
}

pages! {
    algorithm,
    backings,
    benchmarks,
    checks,
    // Its example calls `fork`.
    #[cfg(any(unix, not(doctest)))]
    fork,
    migrating,
    overflow,
    promises,
    statistics,
    waiting,
    worker,
}

/// # Examples
///
/// Run one of these in a checkout with `cargo run --release --example NAME`.
///
/// ## `reservations`
///
/// ```
#[doc = include_str!("../examples/reservations.rs")]
/// ```
///
/// ## `bisect_retry`
///
/// ```
#[doc = include_str!("../examples/bisect_retry.rs")]
/// ```
///
/// ## `tracing_writer`
///
/// ```
#[doc = include_str!("../examples/tracing_writer.rs")]
/// ```
///
/// ## Larger programs
///
/// The repository's `examples` folder also has whole crates, each with a README. They are not part
/// of this package.
///
/// ## The spool
///
/// `permitq-spool` is a crate of its own, in the repository's `spool` folder. Its README is its manual.
// Cargo already builds these programs as examples.
#[cfg(not(doctest))]
pub mod examples {}
