//! A non-blocking writer for `tracing`: a thread that logs never waits for the output.

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use permitq::{BatchWorker, MpscQueue, Options, Producer, StatsLevel};

/// `tracing_subscriber` hands over each event's whole line in one `write`.
struct NonBlocking(Producer<Vec<u8>>);

impl Write for NonBlocking {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A full queue counts the line as refused, and it is never copied.
        let _ = self.0.try_put(|| line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends the program's events to `output`. The worker that it returns writes what is left when it is
/// dropped, so keep it in `main`, and not in a `static`.
fn log_to(output: impl Write + Send + 'static) -> Result<BatchWorker<Vec<u8>>, Box<dyn Error>> {
    let options = Options::new()
        .stats(StatsLevel::counts())
        .byte_budget(8 << 20, Vec::len);
    let mut output = BufWriter::new(output);
    let worker = BatchWorker::builder(MpscQueue::with_options(16_384, options)?)
        .max_delay(Duration::from_millis(50))
        // Part of a failed batch may have been written, and a retry would repeat it.
        .retries(0)
        .drain_after_timeout()
        .thread_name("log-writer")
        .spawn(move |lines| {
            lines.iter().try_for_each(|line| output.write_all(line))?;
            output.flush()
        })?;
    let producer = worker.producer();
    let subscriber = tracing_subscriber::fmt().with_writer(move || NonBlocking(producer.clone()));
    tracing::subscriber::set_global_default(subscriber.finish())?;
    Ok(worker)
}

fn main() -> Result<(), Box<dyn Error>> {
    let logs = log_to(io::stdout())?;
    for order in 0..3000 {
        tracing::info!(order, "order placed");
    }

    // `eprintln!` would panic if standard error is a closed pipe.
    let mut stderr = io::stderr();
    if let Err(error) = logs.shutdown(Duration::from_secs(5)) {
        let _ = writeln!(stderr, "not every line was written: {error}");
    }
    let stats = logs.read_stats().ok_or("the queue keeps counts")?;
    let (written, refused) = (stats.report.exported, stats.queue.counts.refused_full);
    let _ = writeln!(stderr, "{written} lines written, {refused} refused");
    Ok(())
}
