//! The spool beside a plain file on the same disk: records from put to deletion, and a lone put's wait for its receipt.

use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use permitq::{BatchWorker, Delivery, MpscQueue, Tracked};
use permitq_spool::Spool;

const RECORD: [u8; 200] = [b'x'; 200];
const RECORDS: u32 = 512 * 1000;
const LONE_PUTS: u32 = 25;
/// Long enough for the spool to delete the record before, and go to sleep.
const QUIET: Duration = Duration::from_millis(40);
const PAIRS: usize = 9;
const PATIENCE: Duration = Duration::from_secs(30);

/// Seconds for one record.
type Time = Result<f64, Box<dyn Error>>;

fn main() -> Result<(), Box<dyn Error>> {
    // The system's temporary folder may be in memory, where a sync costs nothing.
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("spool-bench");
    println!("| Work | Spool, µs | File, µs | File's time over the spool's | Range |");
    println!("|---|--:|--:|--:|--:|");
    compare("Put to deletion", &folder, [spool_stream, file_stream])?;
    compare(
        "A lone put to its receipt",
        &folder,
        [spool_lone, file_lone],
    )
}

fn compare(work: &str, folder: &Path, sides: [fn(&Path) -> Time; 2]) -> Result<(), Box<dyn Error>> {
    let mut pairs = [[0.0; 2]; PAIRS];
    // An interrupted run leaves it behind.
    let _ = fs::remove_dir_all(folder);
    for (round, pair) in pairs.iter_mut().enumerate() {
        for side in [round % 2, 1 - round % 2] {
            fs::create_dir_all(folder)?;
            pair[side] = sides[side](folder)?;
            fs::remove_dir_all(folder)?;
        }
    }
    let [spool, file] = [0, 1].map(|side| median(&mut pairs.map(|pair| pair[side] * 1e6)));
    let mut ratios = pairs.map(|[spool, file]| file / spool);
    let ratio = median(&mut ratios);
    let [least, .., most] = ratios;
    println!("| {work} | {spool:.2} | {file:.2} | {ratio:.2} | {least:.2} to {most:.2} |");
    Ok(())
}

/// Leaves `values` sorted.
fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn with_spool(
    folder: &Path,
    run: impl FnOnce(&Spool, &BatchWorker<Tracked<Vec<u8>>>) -> Time,
) -> Time {
    let builder = BatchWorker::builder(MpscQueue::new(2048)).receipts();
    let worker = builder.spawn(|_| Ok::<_, ()>(()))?;
    let spool = Spool::open(folder, 1 << 30, worker.producer())?;
    let time = run(&spool, &worker)?;
    worker.shutdown(PATIENCE)?;
    Ok(time)
}

fn spool_stream(folder: &Path) -> Time {
    with_spool(folder, |spool, worker| {
        let start = Instant::now();
        for _ in 1..RECORDS {
            drop(spool.put(|| RECORD.to_vec())?);
        }
        // Until the last is saved, the count may be zero with more to come.
        save_one(spool)?;
        while spool.report().records > 0 {
            assert!(start.elapsed() < PATIENCE, "not drained: {spool:?}");
            sleep(Duration::from_millis(1));
        }
        let time = start.elapsed().as_secs_f64();
        worker.flush(PATIENCE)?;
        assert_eq!(worker.report().exported, u64::from(RECORDS));
        Ok(time / f64::from(RECORDS))
    })
}

fn file_stream(folder: &Path) -> Time {
    let file = File::create(folder.join("plain"))?;
    let mut file = BufWriter::with_capacity(512 * RECORD.len(), file);
    let start = Instant::now();
    for count in 1..=RECORDS {
        file.write_all(&RECORD)?;
        if count % 512 == 0 {
            file.flush()?;
            file.get_ref().sync_data()?;
        }
    }
    Ok(start.elapsed().as_secs_f64() / f64::from(RECORDS))
}

fn spool_lone(folder: &Path) -> Time {
    with_spool(folder, |spool, _| lone(|| save_one(spool)))
}

fn file_lone(folder: &Path) -> Time {
    let mut file = File::create(folder.join("plain"))?;
    lone(|| {
        file.write_all(&RECORD)?;
        Ok(file.sync_data()?)
    })
}

fn save_one(spool: &Spool) -> Result<(), Box<dyn Error>> {
    let receipt = spool.put(|| RECORD.to_vec())?;
    assert_eq!(receipt.wait(PATIENCE), Some(Delivery::Exported));
    Ok(())
}

fn lone(mut save: impl FnMut() -> Result<(), Box<dyn Error>>) -> Time {
    let mut times = Vec::new();
    for _ in 0..LONE_PUTS {
        sleep(QUIET);
        let start = Instant::now();
        save()?;
        times.push(start.elapsed().as_secs_f64());
    }
    Ok(median(&mut times))
}
