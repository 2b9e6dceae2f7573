//! Group commit into PostgreSQL: each caller waits for its own row, and the rows that arrive during
//! one commit share the next.

mod arguments;
mod fault;
mod input;
mod inserter;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, RwLock};
use std::thread;
use std::time::Duration;

use permitq::{BatchWorker, Delivery, ExportFailure, Keyed, LinkedQueue, Producer, Tracked};
use tokio_postgres::Config;

use crate::arguments::Load;
use crate::fault::{Fault, describe};
use crate::input::Input;
use crate::inserter::{Inserter, Row, TIMEOUT};

const CONNECTIONS: usize = 4;
const CALLERS_PER_FILE: usize = 32;
/// How long the rows under way may take once the run has to stop.
const GRACE: Duration = Duration::from_secs(1);

type Failure = Box<dyn Error + Send + Sync>;
/// Whether every line was exported, or why the run has to stop.
type Outcome = Result<bool, Failure>;

/// Read-locked by each caller that owes a verdict, so that the exit can wait for those alone.
static ANSWERING: RwLock<()> = RwLock::new(());

/// `eprintln!` would panic if standard error is closed.
fn log(message: String) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn cause(why: &ExportFailure<tokio_postgres::Error>) -> String {
    match why {
        ExportFailure::Error(error) => describe(error),
        ExportFailure::Rejected => "its id has another value, or a trigger skipped it".to_owned(),
        why => why.to_string(),
    }
}

/// Starts the worker, which tells `stop` of a fault that no retry can mend.
fn start(config: Config, stop: Sender<Outcome>) -> Result<BatchWorker<Tracked<Row>>, Failure> {
    let is_rejection = |why: &_| match why {
        ExportFailure::Error(error) => Fault::of(error) == Fault::Row,
        why => matches!(why, ExportFailure::Rejected),
    };
    // Every row has a key, so the worker's own queue stays empty.
    let (worker, task) = BatchWorker::builder(LinkedQueue::<Tracked<Row>>::new(1))
        .receipts()
        .split_if(|error| Fault::of(error) == Fault::Row)
        .retry_if(|error| Fault::of(error) == Fault::Passing)
        // `split_if` finds the bad rows, so a row that keeps failing is a good one that must wait.
        .retries(u32::MAX)
        .backoff(Duration::from_millis(50), Duration::from_secs(1))
        // Only an async worker can give up on an answer that never comes.
        .export_timeout(TIMEOUT)
        .on_retry(|why| log(format!("retrying: {}", cause(why))))
        .on_failure(move |rows, why| {
            if is_rejection(&why) {
                for row in rows {
                    log(format!("{}: Rejected: {}", row.origin, cause(&why)));
                }
            } else {
                let _ = stop.send(Err(cause(&why).into()));
            }
        })
        .build_async_pool(tokio::time::sleep, CONNECTIONS, move || {
            Inserter::new(config.clone())
        })?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build()?;
    thread::Builder::new().spawn(move || runtime.block_on(task))?;
    Ok(worker)
}

/// Acts like a request handler, which may answer only once its own row has a verdict.
fn call(producer: &Producer<Tracked<Row>>, table: &Arc<str>, input: &Mutex<Input>) -> Outcome {
    let mut all_exported = true;
    loop {
        let mut input = input.lock().unwrap();
        let Some(line) = input.next_line()? else {
            return Ok(all_exported);
        };
        let _answering = ANSWERING.read().unwrap();
        let delivery = match line.fields() {
            Ok((id, value)) => {
                let (row, receipt) = Tracked::new(Row {
                    table: Arc::clone(table),
                    id: id.to_owned(),
                    value: value.to_owned(),
                    origin: line.origin.clone(),
                });
                producer.put(|| row)?;
                // Only now, so that rows keep their file's order and an id's first line wins.
                drop(input);
                receipt.wait(Duration::MAX).ok_or("no verdict")?
            }
            Err(problem) => {
                log(format!("{}: Rejected: {problem}", line.origin));
                Delivery::Rejected
            }
        };
        all_exported &= delivery == Delivery::Exported;
        let verdict = format!("{delivery:?}\t{table}\t");
        (io::stdout().write_all(&[verdict.as_bytes(), &line.bytes, b"\n"].concat()))
            .map_err(|error| format!("standard output: {error}"))?;
    }
}

fn run() -> Outcome {
    let (config, loads) = arguments::parse()?;
    let mut inputs = Vec::new();
    for Load { table, path } in loads {
        let input = Arc::new(Mutex::new(Input::open(&path)?));
        inputs.push((Arc::<str>::from(table), input));
    }

    let (sender, outcomes) = mpsc::channel();
    let worker = start(config, sender.clone())?;
    let tables: Keyed<String, _> = worker.keyed(inputs.len(), |_| LinkedQueue::new(512));
    let callers = Vec::from_iter(inputs.iter().flat_map(|input| [input; CALLERS_PER_FILE]));
    for &(table, input) in &callers {
        let producer = tables.producer(&**table)?;
        let (table, input, sender) = (table.clone(), input.clone(), sender.clone());
        // It is not joined: a caller that waits for a pipe's next line must not hold up a stop.
        thread::Builder::new().spawn(move || sender.send(call(&producer, &table, &input)))?;
    }

    let all = |so_far: bool, next: Outcome| next.map(|exported| so_far && exported);
    let outcome = outcomes.iter().take(callers.len()).try_fold(true, all);
    // It settles every receipt, and has nothing to report that the callers and `on_failure` do not.
    let _ = worker.shutdown(GRACE);
    drop(ANSWERING.write());
    // The last callers may have ended before `on_failure` gave the cause.
    outcomes.try_iter().try_fold(outcome?, all)
}

fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            log(format!("pg-inserter: {error}"));
            ExitCode::from(2)
        }
    }
}
