//! Group commit into PostgreSQL: each caller waits for its own row, and the rows that arrive during
//! one commit share the next.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Lines, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use permitq::{Batch, BatchWorker, ExportFailure, Keyed, LinkedQueue, Tracked};
use postgres::{Client, Config, NoTls, types::Type};

const USAGE: &str = "usage: pg-inserter CONNECTION TABLE FILE [TABLE FILE]...";
const CONNECTIONS: usize = 4;
const CALLERS_PER_FILE: usize = 32;
/// A thread cannot be cancelled, so only the server can free an exporter from a locked table.
const TIMEOUTS: &str = "SET lock_timeout = '250ms'; SET statement_timeout = '30s'";

type Failure = Box<dyn Error + Send + Sync>;
type Tables = Keyed<String, Tracked<Row>>;

struct Row {
    table: Arc<str>,
    id: String,
    value: String,
}

/// One exporter of the pool. It connects on first use, and again once its connection has broken.
struct Inserter {
    config: Config,
    client: Option<Client>,
}

impl Inserter {
    fn connect(&self) -> Result<Client, postgres::Error> {
        let mut client = self.config.connect(NoTls)?;
        client.batch_execute(TIMEOUTS)?;
        Ok(client)
    }

    /// One statement, and so one commit, for the whole batch.
    fn insert(&mut self, rows: &[Tracked<Row>]) -> Result<(), postgres::Error> {
        let mut client = match self.client.take() {
            Some(client) if !client.is_closed() => client,
            _ => self.connect()?,
        };
        // A batch never mixes keys, so any row names the table.
        let table = rows[0].table.replace('"', "\"\"");
        // A commit whose answer was lost is retried, and must not store its rows twice.
        let insert = format!(
            "INSERT INTO \"{table}\" (id, value) SELECT * FROM unnest($1, $2) \
             ON CONFLICT (id) DO NOTHING"
        );
        let ids = Vec::from_iter(rows.iter().map(|row| row.id.as_str()));
        let values = Vec::from_iter(rows.iter().map(|row| row.value.as_str()));
        let result = client.query_typed(
            &insert,
            &[(&ids, Type::TEXT_ARRAY), (&values, Type::TEXT_ARRAY)],
        );
        // Only a server that answered is known to be still there.
        if result.as_ref().err().is_none_or(|e| e.code().is_some()) {
            self.client = Some(client);
        }
        result.map(drop)
    }
}

/// Whether a row is to blame: class 22 is a bad value, and class 23 a violated constraint.
fn is_bad_row(error: &postgres::Error) -> bool {
    (error.code()).is_some_and(|state| matches!(state.code().get(..2), Some("22" | "23")))
}

fn describe(error: &postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => format!("{} {}", error.code().code(), error.message()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn log(action: &str, why: &ExportFailure<postgres::Error>) {
    match why {
        ExportFailure::Error(error) => eprintln!("{action}: {}", describe(error)),
        why => eprintln!("{action}: {why:?}"),
    }
}

/// Acts like a request handler, which may answer only once its own row has a verdict.
fn call(tables: &Tables, table: &str, lines: &Mutex<Lines<impl BufRead>>) -> Result<(), Failure> {
    let producer = tables.producer(table)?;
    let table = Arc::<str>::from(table);
    loop {
        let Some(line) = lines.lock().unwrap().next().transpose()? else {
            return Ok(());
        };
        let (id, value) = (line.split_once('\t'))
            .ok_or_else(|| format!("a line for {table} has no tab: {line:?}"))?;
        let (row, receipt) = Tracked::new(Row {
            table: Arc::clone(&table),
            id: id.to_owned(),
            value: value.to_owned(),
        });
        producer.put(|| row)?;
        let delivery = receipt.wait(Duration::MAX).ok_or("no verdict")?;
        writeln!(io::stdout(), "{delivery:?}\t{table}\t{line}")?;
    }
}

fn run() -> Result<(), Failure> {
    let arguments = (env::args_os().skip(1))
        .map(|argument| {
            argument
                .into_string()
                .map_err(|_| "arguments must be UTF-8")
        })
        .collect::<Result<Vec<_>, _>>()?;
    let (connection, pairs) = (arguments.split_first())
        .filter(|(_, pairs)| !pairs.is_empty() && pairs.len() % 2 == 0)
        .ok_or(USAGE)?;
    let config: Config = connection.parse().map_err(|error| describe(&error))?;
    let mut inputs = Vec::new();
    for pair in pairs.chunks(2) {
        let file = File::open(&pair[1]).map_err(|error| format!("{}: {error}", pair[1]))?;
        inputs.push((&pair[0], Mutex::new(BufReader::new(file).lines())));
    }

    // Every row has a key, so the worker's own queue stays empty.
    let worker = BatchWorker::builder(LinkedQueue::<Tracked<Row>>::new(1))
        .receipts()
        .split_if(is_bad_row)
        .backoff(Duration::from_millis(50), Duration::from_secs(1))
        .on_retry(|why| log("retrying", why))
        .on_failure(|_, why| log("given up", &why))
        .spawn_pool(CONNECTIONS, move || {
            let mut inserter = Inserter {
                config: config.clone(),
                client: None,
            };
            move |rows: &mut Batch<Tracked<Row>>| inserter.insert(rows)
        })?;
    let tables: Tables = worker.keyed(inputs.len(), |_: &String| LinkedQueue::new(512));

    thread::scope(|scope| {
        let callers = inputs.iter().flat_map(|input| [input; CALLERS_PER_FILE]);
        let callers = callers.map(|(table, lines)| scope.spawn(|| call(&tables, table, lines)));
        // All must have started before the first is joined.
        (Vec::from_iter(callers).into_iter()).try_for_each(|caller| caller.join().unwrap())
    })?;
    // This fails if any row was given up.
    worker.shutdown(Duration::from_secs(5))?;
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pg-inserter: {error}");
            ExitCode::FAILURE
        }
    }
}
