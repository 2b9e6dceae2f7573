//! The one run-time choice between a plain queue's code and a metered queue's.

/// `repr(C)` puts both payloads at the same offset.
#[repr(C)]
pub(crate) enum Either<P, M> {
    Plain(P),
    Metered(M),
}

/// Evaluates `$body` with whichever payload there is.
macro_rules! either {
    ($either:expr, $payload:pat => $body:expr) => {
        match $either {
            $crate::meter::Either::Plain($payload) => $body,
            $crate::meter::Either::Metered($payload) => $body,
        }
    };
}

/// Like [`either!`], for a hot call: the metered copy of `$body` stays out of the caller's code.
macro_rules! dispatch {
    ($either:expr, $payload:pat => $body:expr) => {
        match $either {
            $crate::meter::Either::Plain($payload) => $body,
            $crate::meter::Either::Metered($payload) => $crate::meter::out_of_line(move || $body),
        }
    };
}

/// Replaces the payload with `$body`, on the same side.
macro_rules! map_either {
    ($either:expr, $payload:pat => $body:expr) => {
        match $either {
            $crate::meter::Either::Plain($payload) => $crate::meter::Either::Plain($body),
            $crate::meter::Either::Metered($payload) => $crate::meter::Either::Metered($body),
        }
    };
}

pub(crate) use {dispatch, either, map_either};

#[inline(never)]
pub(crate) fn out_of_line<R>(call: impl FnOnce() -> R) -> R {
    call()
}

/// The same, for a result that holds an item. It comes back in a variable of its own. Otherwise the quick path
/// would have to put its item in the same memory, and so copy all of it, however little the caller reads.
#[inline(always)]
pub(crate) fn out_of_line_into<R>(mut result: R, call: impl FnOnce() -> R) -> R {
    let place = &mut result;
    out_of_line(move || *place = call());
    result
}
