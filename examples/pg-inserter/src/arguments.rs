//! The command line. No message from here quotes the connection string, which may hold a password.

use std::env;

use tokio_postgres::Config;

const USAGE: &str = "usage: pg-inserter CONNECTION TABLE FILE [TABLE FILE]...";
const BAD_CONNECTION: &str = "invalid connection string: give one argument, such as \
    \"host=HOST user=USER password='PASSWORD' dbname=NAME\" or postgres://USER:PASSWORD@HOST/NAME";

pub struct Load {
    pub table: String,
    pub path: String,
}

pub fn parse() -> Result<(Config, Vec<Load>), &'static str> {
    let arguments = (env::args_os().skip(1))
        .map(|argument| argument.into_string().or(Err("arguments must be UTF-8")))
        .collect::<Result<Vec<_>, _>>()?;
    let (connection, pairs) = (arguments.split_first())
        .filter(|(_, pairs)| !pairs.is_empty() && pairs.len() % 2 == 0)
        .ok_or(USAGE)?;
    let config: Config = connection.parse().or(Err(BAD_CONNECTION))?;

    // Messages quote these names, and a missing quote or space puts the password in one of them.
    let has_password = |name: &str| name.to_lowercase().contains("password=");
    let names = [config.get_user(), config.get_dbname(), config.get_options()];
    if names.into_iter().flatten().any(has_password) || pairs.iter().any(|p| has_password(p)) {
        return Err(BAD_CONNECTION);
    }
    let loads = pairs.chunks(2).map(|pair| Load {
        table: pair[0].clone(),
        path: pair[1].clone(),
    });
    Ok((config, loads.collect()))
}
