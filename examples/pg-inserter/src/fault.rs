//! What an error from PostgreSQL means for the rows that met it.

use std::error::Error;
use std::io::{self, ErrorKind};

use tokio_postgres::error::{DbError, Severity};

#[derive(PartialEq)]
pub enum Fault {
    /// A row of the batch is to blame, and the others can be stored without it.
    Row,
    /// It passes by itself.
    Passing,
    /// It needs an operator. So does an unknown error, since a rejected row may be discarded.
    Lasting,
}

impl Fault {
    pub fn of(error: &tokio_postgres::Error) -> Self {
        if let Some(error) = error.as_db_error() {
            return Self::of_answer(error);
        }
        match error.source().and_then(|e| e.downcast_ref::<io::Error>()) {
            Some(cause) if cause.kind() != ErrorKind::InvalidInput => Self::Passing,
            None if error.is_closed() => Self::Passing,
            _ => Self::Lasting,
        }
    }

    fn of_answer(error: &DbError) -> Self {
        let code = error.code().code();
        match (code.get(..2).unwrap_or(code), code) {
            // The connection, a deadlock or serialization, a shortage, a restart or timeout, a lock.
            ("08" | "40" | "53" | "57", _) | (_, "55P03") => Self::Passing,
            // A refused login can have a bad value's code, but has seen no row.
            _ if error.parsed_severity() != Some(Severity::Error) => Self::Lasting,
            // No row has a NULL, so the table has a further column that must be filled.
            (_, "23502") => Self::Lasting,
            // A bad value, a constraint, a view's check, a size limit, a trigger.
            ("22" | "23" | "44" | "54" | "P0", _) => Self::Row,
            // A trigger's `RAISE` may choose any code.
            _ if error.routine() == Some("exec_stmt_raise") => Self::Row,
            _ => Self::Lasting,
        }
    }
}

/// The error with its cause, which its `Display` leaves out.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => format!("{} {}", error.code().code(), error.message()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
