//! With no retry setting, batches are retried whole, and a slow search finds a bad item.

use std::future::pending;
use std::time::Duration;

use permitq::{BatchWorker, MpscQueue, Options};

use crate::backends::*;
use crate::rig::{Builder, Why, abandoned, explode, push, timed_out};
use crate::sim::{Sim, ms};

/// The default of `isolate_after`.
const PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
const ZERO: Duration = Duration::ZERO;

/// A batch size, and a place in the first batch.
const PLACES: [(u32, u32); 9] = [
    (1, 0),
    (2, 0),
    (2, 1),
    (3, 0),
    (3, 1),
    (3, 2),
    (512, 0),
    (512, 300),
    (512, 511),
];

fn batches_of(size: u32) -> Builder {
    defaults().batch_size(size as usize)
}

fn with_budget(budget: usize, size: fn(&u32) -> usize) -> Builder {
    let queue = MpscQueue::with_options(2048, Options::new().byte_budget(budget, size));
    BatchWorker::builder(queue.unwrap()).jitter_seed(1)
}

fn panicking(is_bad: impl Fn(u32) -> bool + 'static) -> Backend {
    let mut accepts = rejecting(is_bad);
    Box::new(move |items, now| accepts(items, now) || explode("bad item"))
}

fn nothing(_: u32) -> bool {
    false
}

/// The times of more than half a minute in which nothing was accepted.
fn stalls(run: &Run) -> Vec<Duration> {
    let mut times = vec![ZERO];
    times.extend(run.requests().iter().filter(|r| r.accepted).map(|r| r.at));
    let gaps = times.windows(2).map(|pair| pair[1] - pair[0]);
    gaps.filter(|&gap| gap > MINUTE / 2).collect()
}

/// From the end of each failed request to the start of the next.
fn pauses(run: &Run) -> Vec<Duration> {
    let requests = run.requests();
    let after_failures = requests.windows(2).filter(|pair| !pair[0].accepted);
    Vec::from_iter(after_failures.map(|pair| (pair[1].at - pair[0].at).saturating_sub(LATENCY)))
}

/// How often `item` failed alone just before another request succeeded.
fn strikes(run: &Run, item: u32) -> usize {
    let is_strike = |pair: &&[Request]| {
        pair[0].items == [item] && pair[1].accepted && pair[1].at - pair[0].at < SECOND
    };
    run.requests().windows(2).filter(is_strike).count()
}

/// Keeps traffic flowing until `item` is given up. Returns how long after it was overtaken that was.
fn time_to_verdict(run: &mut Run, item: u32, step: Duration) -> Duration {
    while run.worker.report().abandoned == 0 {
        assert!(run.now() < step * 2000, "it has no verdict");
        run.offer(1);
        run.sim.pass(step);
    }
    assert_eq!(*run.failures(), [(vec![item], Why::Error(503))]);
    run.now() - run.overtaken_at(item).unwrap()
}

/// Requires that 1,000 items a second all get through, in few requests, soon after `outage`.
fn assert_keeps_up(builder: Builder, outage: Duration, backend: Backend) {
    let mut run = Run::new(builder, all_of([down(ZERO..outage), backend]));
    run.load(1000, outage + SECOND * 20);
    let (refused, start) = (run.refused, run.now());
    run.load(1000, SECOND * 20);
    assert_eq!(run.refused, refused, "after {outage:?}");
    assert!(run.requests_in(start..run.now()) <= 4 * 20);
    run.sim.pass(SECOND * 5);
    run.assert_settled(nothing);
}

const OUTAGES: [Duration; 4] = [
    Duration::from_secs(10),
    Duration::from_secs(115),
    Duration::from_secs(135),
    Duration::from_secs(300),
];

#[test]
fn it_keeps_up_with_a_rate_limit_after_an_outage() {
    for outage in OUTAGES {
        for pause in [None, Some(ms(200))] {
            let builder = defaults().retry_after(move |_| pause);
            assert_keeps_up(builder, outage, token_bucket(5.0, 5.0));
        }
    }
}

#[test]
fn it_keeps_up_when_every_third_request_fails_after_an_outage() {
    for outage in OUTAGES {
        assert_keeps_up(defaults(), outage, by_turns(|turn| turn % 3 != 0));
    }
}

#[test]
fn a_request_that_slips_through_an_outage_condemns_nothing_while_a_caller_waits() {
    // Before the search, at its steps, and after items have been set aside.
    for lucky in [2, 38, 42, 100] {
        for shuts_down in [false, true] {
            let outage = during(ZERO..PATIENCE * 12, by_turns(move |turn| turn == lucky));
            let builder = batches_of(64).drop_timeout(MINUTE);
            let mut run = Run::new(builder, outage);
            run.offer(128);
            let mut call = match shuts_down {
                true => run.shutdown(pending()),
                false => run.flush(),
            };
            assert_eq!(run.wait(&mut call, PATIENCE * 12 - SECOND), None);
            assert_eq!(run.wait(&mut call, PATIENCE * 3), Some(Ok(())));
            run.assert_settled(nothing);
        }
    }
}

#[test]
fn items_that_are_rejected_for_under_twenty_minutes_are_all_delivered() {
    let (shard, lone) = (16, u32::MAX);
    let cases = [(shard, 300), (shard, 1200), (lone, 30), (lone, 1200)];
    for (one_in, seconds) in cases {
        let (is_rejected, time) = (move |item| item % one_in == 3, SECOND * seconds);
        let mut run = Run::new(defaults(), during(ZERO..time, rejecting(is_rejected)));
        run.offer(200);
        run.trickle(time + MINUTE);
        let mut flush = run.flush();
        assert_eq!(run.wait(&mut flush, PATIENCE * 2), Some(Ok(())));
        run.assert_settled(nothing);
    }
}

#[test]
fn an_outage_within_the_patience_keeps_batches_whole_and_in_order() {
    for size in [1, 2, 3, 512] {
        for outage in [SECOND, SECOND * 20, PATIENCE - ms(1)] {
            let mut run = Run::new(batches_of(size), down(ZERO..outage));
            run.offer(size * 4);
            let mut flush = run.flush();
            assert_eq!(run.wait(&mut flush, outage + SECOND * 6), Some(Ok(())));
            assert_eq!(run.sent(), Vec::from_iter(0..size * 4));
            let requests = run.requests();
            assert!(requests.iter().all(|r| r.items.len() == size as usize));
            assert!(requests.iter().all(|r| r.accepted || r.items[0] == 0));
        }
    }
}

#[test]
fn each_outage_gets_the_patience_afresh() {
    let backend = flapping(SECOND * 10, PATIENCE);
    let mut run = Run::new(batches_of(4).max_delay(Duration::MAX), backend);
    run.load(4, PATIENCE * 5 + SECOND * 5);
    assert!(run.requests().iter().all(|r| r.items.len() == 4));
    assert!(run.sent().len() > 1000 && run.sent().is_sorted());
}

#[test]
fn the_search_starts_after_the_patience_and_halves_from_the_front() {
    let mut run = Run::new(defaults(), down(ZERO..HOUR));
    run.offer(512);
    run.sim.pass(PATIENCE * 2);
    let requests = run.requests();
    let start = requests.iter().position(|r| r.items.len() < 512).unwrap();
    assert!((PATIENCE..PATIENCE + SECOND * 11).contains(&requests[start].at));
    for (request, halvings) in requests[start..].iter().zip(1..=9) {
        assert_eq!(request.items, Vec::from_iter(0..512 >> halvings));
    }
    assert!(requests[start + 8].at - requests[start].at >= LONGEST_BACKOFF / 2 * 8);
}

#[test]
fn a_longer_outage_nearly_always_keeps_the_order() {
    let is_reordered = |&seed: &u64| {
        let outage = PATIENCE + SECOND * 4 * seed as u32;
        let mut run = Run::new(batches_of(16).jitter_seed(seed), down(ZERO..outage));
        run.offer(64);
        run.sim.pass(outage + PATIENCE * 2);
        run.assert_settled(nothing);
        !run.sent().is_sorted()
    };
    // One in 32 is expected.
    let reordered = Vec::from_iter((1..=64).filter(is_reordered));
    assert!(reordered.len() <= 6, "{reordered:?}");
}

#[test]
fn an_outage_of_seconds_or_an_hour_loses_nothing_and_is_met_at_the_backoffs_pace() {
    for length in [SECOND * 20, HOUR] {
        for (pool, size) in [(1, 512), (1, 1), (4, 100)] {
            let mut run = Run::pool(batches_of(size), pool, down(ZERO..length));
            run.offer(size * 4);
            run.sim.pass(length);
            let (report, aside) = (run.worker.report(), length.div_duration_f64(PATIENCE));
            assert!(report.held <= pool * (size as usize + aside as usize));
            assert!(report.failing > 4);
            run.sim.pass(SECOND * 10);
            run.assert_settled(nothing);
            assert_eq!(run.worker.report().failing, 0);
            // Each pause may be followed by an item that was set aside, and then a batch.
            let most = pool * (8 + 2 * length.div_duration_f64(LONGEST_BACKOFF * 3 / 4) as usize);
            assert!(run.requests_in(ZERO..length) <= most + most / 20);
        }
    }
}

#[test]
fn a_second_outage_during_the_recovery_loses_nothing() {
    for successes in [1, 2, 3, 8] {
        let blip = by_turns(move |turn| turn <= successes);
        let backend = all_of([down(ZERO..MINUTE * 5), during(ZERO..MINUTE * 30, blip)]);
        let mut run = Run::new(batches_of(64), backend);
        run.offer(1024);
        let mut flush = run.flush();
        assert_eq!(run.wait(&mut flush, MINUTE * 35), Some(Ok(())));
        run.assert_settled(nothing);
    }
}

#[test]
fn a_bad_item_costs_one_stall_and_only_itself() {
    for (size, bad) in PLACES {
        let mut run = Run::new(batches_of(size), rejecting(move |item| item == bad));
        run.offer(size);
        run.trickle(PATIENCE * 15);
        run.sim.pass(SECOND * 2);
        run.assert_settled(|item| item == bad);
        let stalls = stalls(&run);
        let about_the_patience = PATIENCE..PATIENCE + MINUTE;
        assert!(
            matches!(&stalls[..], [stall] if about_the_patience.contains(stall)),
            "{stalls:?} for item {bad} of {size}"
        );
        assert!(run.sent().is_sorted());
    }
}

#[test]
fn a_bad_item_in_every_few_batches_costs_one_stall_in_all() {
    for (pool, size) in [(1, 1), (1, 3), (1, 512), (4, 16)] {
        let is_bad = |item| item < 400 && item % 100 == 7;
        let mut run = Run::pool(batches_of(size), pool, rejecting(is_bad));
        run.load(2, MINUTE * 4);
        run.trickle(PATIENCE * 20);
        run.sim.pass(SECOND * 2);
        run.assert_settled(is_bad);
        assert_eq!(run.refused, 0);
        // The rest of a pool carries on meanwhile.
        assert_eq!(stalls(&run).len(), usize::from(pool == 1));
    }
}

#[test]
fn each_of_several_adjacent_bad_items_costs_a_patience() {
    for size in [1, 2, 3, 512] {
        let mut run = Run::new(batches_of(size), rejecting(|item| item < 3));
        run.offer(size);
        run.trickle(PATIENCE * 20);
        run.sim.pass(SECOND * 2);
        run.assert_settled(|item| item < 3);
        let stall = run.overtaken_at(2).unwrap();
        assert!((PATIENCE * 3..PATIENCE * 5).contains(&stall), "{stall:?}");
    }
}

#[test]
fn a_bad_item_that_is_larger_than_the_byte_budget_is_like_any_other() {
    let builder = with_budget(100, |&item| if item == 0 { 1000 } else { 1 });
    let mut run = Run::new(builder, rejecting(|item| item == 0));
    assert!(time_to_verdict(&mut run, 0, SECOND) >= PATIENCE * 10);
    assert!(run.overtaken_at(0).unwrap() < PATIENCE + MINUTE);
}

#[test]
fn the_stall_and_the_verdict_scale_with_the_patience() {
    for patience in [SECOND * 10, PATIENCE, HOUR] {
        let step = patience / 20;
        let builder = match patience {
            PATIENCE => defaults(),
            _ => defaults().isolate_after(patience),
        };
        let mut run = Run::new(builder.max_delay(ZERO), rejecting(|item| item == 0));
        let age = time_to_verdict(&mut run, 0, step);
        assert!((patience * 10..patience * 14).contains(&age), "{age:?}");
        let stall = run.overtaken_at(0).unwrap();
        assert!((patience..patience + SECOND * 21).contains(&stall));
        assert!(strikes(&run, 0) >= 20);
    }
}

#[test]
fn an_endless_patience_never_searches() {
    let builder = batches_of(2).isolate_after(Duration::MAX);
    let mut run = Run::new(builder, rejecting(|item| item == 0));
    run.offer(4);
    run.sim.pass(HOUR);
    assert!(run.requests().len() > 700);
    assert!(run.requests().iter().all(|r| r.items == [0, 1]));
}

#[test]
fn no_patience_still_gives_up_only_the_bad_item_and_paces_an_outage() {
    let backend = all_of([down(ZERO..MINUTE), rejecting(|item| item == 5)]);
    let mut run = Run::new(batches_of(8).isolate_after(ZERO), backend);
    run.load(1, MINUTE * 3);
    run.sim.pass(SECOND * 2);
    run.assert_settled(|item| item == 5);
    assert!(run.requests_in(ZERO..MINUTE) < 60);
}

#[test]
fn age_alone_is_no_verdict_and_twenty_strikes_are() {
    let mut run = Run::new(defaults(), rejecting(|item| item == 0));
    let age = time_to_verdict(&mut run, 0, PATIENCE * 2);
    assert!(age > PATIENCE * 20);
    // The request that first overtakes it looks like a strike from here.
    assert!(
        (20..=22).contains(&strikes(&run, 0)),
        "{}",
        strikes(&run, 0)
    );
}

#[test]
fn an_idle_queue_counts_no_strikes_but_still_retries() {
    for items in [1, 10] {
        let backend = during(ZERO..HOUR * 2, rejecting(|item| item == 0));
        let mut run = Run::new(defaults(), backend);
        run.offer(items);
        let mut flush = run.flush();
        assert_eq!(run.wait(&mut flush, HOUR * 2 - SECOND), None);
        assert_eq!(run.sent(), Vec::from_iter(1..items));
        assert_eq!(run.wait(&mut flush, PATIENCE * 2), Some(Ok(())));
        run.assert_settled(nothing);
    }
}

#[test]
fn a_flush_hastens_no_verdict() {
    let mut run = Run::new(defaults(), rejecting(|item| item == 3));
    run.offer(10);
    let mut flush = run.flush();
    assert_eq!(run.wait(&mut flush, PATIENCE - SECOND), None);
    assert!(run.requests().iter().all(|r| r.items.len() == 10));
    assert!(time_to_verdict(&mut run, 3, SECOND) >= PATIENCE * 10);
    assert!(strikes(&run, 3) >= 20);
    assert_eq!(abandoned(run.wait(&mut flush, SECOND).unwrap()), 1);
}

#[test]
fn with_a_thousand_items_aside_the_next_waits_until_the_oldest_is_old_enough_to_go() {
    let builder = batches_of(1).backoff(ms(1), LONGEST_BACKOFF);
    let mut run = Run::new(builder, rejecting(|item| item % 2 == 0));
    run.offer(2 * 1000);
    run.sim.pass(PATIENCE * 4);
    assert_eq!(run.sent().len(), 1000);
    run.offer(2 * 30);
    run.sim.pass(PATIENCE * 7 - SECOND);
    assert_eq!((run.sent().len(), run.given_up()), (1000, vec![]));
    run.sim.pass(PATIENCE * 2);
    assert_eq!(run.sent().len(), 1030);
    let given_up = run.given_up();
    assert!((6..=31).contains(&given_up.len()), "{given_up:?}");
    assert!((0..).step_by(2).take(given_up.len()).eq(given_up));
}

#[test]
fn no_outage_sets_more_than_1024_items_aside() {
    let builder = batches_of(1).isolate_after(ZERO).backoff(ms(1), ms(1));
    let mut run = Run::new(builder, down(ZERO..HOUR));
    run.offer(2048);
    run.sim.pass(SECOND * 100);
    let report = run.worker.report();
    assert_eq!((report.held, report.abandoned), (1024 + 1, 0));
}

#[test]
fn old_items_are_not_given_up_for_room_that_nothing_needs() {
    let shard = during(ZERO..MINUTE * 10, rejecting(|item| item % 2 == 0));
    let builder = with_budget(500, |_| 1000).batch_size(1);
    let mut run = Run::new(builder, all_of([shard, down(MINUTE * 10..HOUR)]));
    while run.sent().len() < 8 {
        run.load(1, SECOND);
        assert!(run.now() < MINUTE * 10);
    }
    assert_eq!(run.worker.report().left(), 8);
    run.sim.pass(HOUR + PATIENCE * 2);
    run.assert_settled(nothing);
}

#[test]
fn beyond_eight_items_what_is_set_aside_is_bounded_by_bytes_too() {
    // The last to go aside may overdraw the budget.
    for (budget, aside) in [(500, 8), (7999, 8), (8000, 9), (20_500, 21)] {
        let builder = with_budget(budget, |_| 1000).batch_size(1);
        let mut run = Run::new(builder, rejecting(|item| item % 2 == 0));
        run.trickle(PATIENCE * 10);
        let report = run.worker.report();
        assert_eq!((report.held, report.abandoned), (aside + 1, 0), "{budget}");
        run.trickle(PATIENCE * 2);
        assert!(run.sent().len() > aside && run.worker.report().held <= aside + 2);
    }
}

#[test]
fn an_outage_gives_nothing_up_for_want_of_room() {
    let mut run = Run::new(with_budget(4000, |_| 1000), down(ZERO..HOUR));
    run.load(1, HOUR);
    assert!(run.worker.report().held <= 8 + 4);
    run.sim.pass(PATIENCE * 2);
    run.assert_settled(nothing);
}

#[test]
fn a_limit_on_size_needs_split_if_or_a_short_patience() {
    let remedies: [fn(Builder) -> Builder; 2] =
        [|b| b.split_if(|_| true), |b| b.isolate_after(SECOND)];
    for remedy in remedies {
        for most in [100, 511] {
            let backend = Box::new(move |items: &[u32], _| items.len() <= most);
            let mut run = Run::new(remedy(defaults()), backend);
            run.offer(1500);
            let mut flush = run.flush();
            assert_eq!(run.wait(&mut flush, MINUTE), Some(Ok(())));
            assert_eq!(run.sent(), Vec::from_iter(0..1500));
        }
    }
}

#[test]
fn a_panic_halves_the_batch_in_order_and_costs_only_its_item() {
    for (size, bad) in PLACES {
        let mut run = Run::new(batches_of(size), panicking(move |item| item == bad));
        run.offer(size * 2);
        let mut flush = run.flush();
        assert_eq!(abandoned(run.wait(&mut flush, SECOND * 5).unwrap()), 1);
        assert_eq!(*run.failures(), [(vec![bad], Why::Panicked("bad item"))]);
        run.assert_settled(|item| item == bad);
        assert!(run.sent().is_sorted());
    }
}

#[test]
fn an_exporter_that_always_panics_is_paced_by_the_backoff() {
    for size in [1, 2, 3, 512] {
        let mut run = Run::new(batches_of(size), panicking(|_| true));
        run.offer(2048);
        run.sim.pass(MINUTE * 2);
        assert!(pauses(&run).iter().all(|&pause| pause > ZERO));
        let requests = run.requests_in(MINUTE..MINUTE * 2);
        assert!((12..=60).contains(&requests), "{requests} at {size}");
        let given_up = run.given_up();
        assert!(!given_up.is_empty() && given_up.is_sorted());
    }
}

#[test]
fn a_pause_follows_the_failure_of_an_exporter_that_took_its_batch() {
    let (worker, mut sim) = Sim::with(batches_of(1), ZERO, |batch| {
        drop(batch.take_without_retry());
        Err(503)
    });
    push(&worker.producer(), 0..1000);
    assert_eq!(sim.run(), [[0]]);
    sim.pass(MINUTE);
    // Six pauses that double, and then the longest.
    let lost = worker.report().lost;
    assert!((12..=31).contains(&lost), "{lost}");
}

#[test]
fn a_shutdown_of_five_seconds_saves_a_bad_items_neighbours() {
    for (size, bad) in PLACES {
        for failing_for in [ZERO, MINUTE, PATIENCE + SECOND * 10, PATIENCE * 3] {
            let mut run = Run::new(batches_of(size), rejecting(move |item| item == bad));
            run.offer(size * 3);
            run.sim.pass(failing_for);
            let mut shutdown = run.shutdown(run.sim.clock.sleep(SECOND * 5));
            let answer = run.wait(&mut shutdown, SECOND * 6).unwrap();
            let expected = [size as usize * 3 - 1, 0, 1, 0, 0];
            assert_eq!(timed_out(answer), expected, "{bad} after {failing_for:?}");
            run.assert_settled(|item| item == bad);
            assert_eq!(run.failures()[0].1, Why::Stopped);
        }
    }
}

#[test]
fn a_shutdown_pauses_between_searches() {
    for size in [1, 2, 3, 512] {
        let mut run = Run::new(batches_of(size), down(ZERO..MINUTE));
        run.offer(size * 4);
        let mut shutdown = run.shutdown(pending());
        assert_eq!(run.wait(&mut shutdown, MINUTE - SECOND), None);
        let pauses = pauses(&run);
        let longest_burst = pauses.split(|&pause| pause >= ms(50)).map(<[_]>::len).max();
        // One search, each step of which may follow a try of an item that is aside.
        assert!(longest_burst < Some(2 * (size.ilog2() as usize + 2)));
        assert_eq!(run.wait(&mut shutdown, SECOND * 5), Some(Ok(())));
        run.assert_settled(nothing);
    }
}

#[test]
fn no_search_shortens_a_servers_pause() {
    for shuts_down in [false, true] {
        let builder = batches_of(8).retry_after(|_| Some(SECOND * 2));
        let mut run = Run::new(builder, rejecting(|item| item == 3));
        run.offer(16);
        let mut call = match shuts_down {
            true => run.shutdown(pending()),
            false => run.flush(),
        };
        assert_eq!(run.wait(&mut call, PATIENCE * 2), None);
        assert_eq!(run.sent().len(), 15);
        assert!(pauses(&run).iter().all(|&pause| pause >= SECOND * 2));
    }
}

#[test]
fn a_shutdown_counts_no_strikes() {
    // These take 40 s, which is far more than ten of a shutdown's patiences.
    let backend = during(ZERO..MINUTE * 5, rejecting(|item| item == 0));
    let mut run = Run::new(batches_of(1).isolate_after(SECOND), backend);
    run.offer(2000);
    let mut shutdown = run.shutdown(pending());
    assert_eq!(run.wait(&mut shutdown, MINUTE * 5 - SECOND), None);
    assert_eq!(run.sent(), Vec::from_iter(1..2000));
    assert_eq!(run.wait(&mut shutdown, SECOND * 10), Some(Ok(())));
    run.assert_settled(nothing);
}

#[test]
fn a_shutdown_whose_caller_has_left_hurries_nothing() {
    let mut run = Run::new(defaults(), during(ZERO..HOUR, rejecting(|item| item == 3)));
    run.offer(10);
    assert_eq!(run.shutdown(pending()).poll(), None);
    run.sim.pass(HOUR + PATIENCE * 2);
    run.assert_settled(nothing);
    assert!(run.requests_in(MINUTE..HOUR) < 1500);
}

#[test]
fn a_stop_hands_over_what_was_set_aside_first() {
    let backend = all_of([rejecting(|item| item == 3), down(PATIENCE * 2..HOUR)]);
    let mut run = Run::new(defaults(), backend);
    run.load(10, PATIENCE * 2 + SECOND * 30);
    run.sim.stop(&run.worker);
    let unsent = run.sent().len() as u32 + 1..run.admitted[&0];
    assert!(unsent.len() < 400);
    assert_eq!(
        run.given_up(),
        Vec::from_iter([3].into_iter().chain(unsent))
    );
}

const STATED_LIMITS: [fn(Builder) -> Builder; 2] = [|b| b.retries(u32::MAX), |b| b.retry_for(HOUR)];

#[test]
fn a_stated_limit_keeps_batches_whole_and_in_order_even_in_a_shutdown() {
    for limit in STATED_LIMITS {
        let mut run = Run::new(limit(defaults()), down(ZERO..PATIENCE * 3));
        run.offer(1024);
        run.sim.pass(PATIENCE * 2);
        let mut shutdown = run.shutdown(pending());
        assert_eq!(run.wait(&mut shutdown, PATIENCE * 2), Some(Ok(())));
        assert!(run.requests().iter().all(|r| r.items.len() == 512));
        assert_eq!(run.sent(), Vec::from_iter(0..1024));
    }
}

#[test]
fn with_a_stated_limit_a_panic_gives_up_the_whole_batch() {
    for limit in STATED_LIMITS {
        let mut run = Run::new(limit(batches_of(3)), panicking(|item| item == 1));
        run.offer(6);
        run.sim.pass(SECOND);
        let whole = (vec![0, 1, 2], Why::Panicked("bad item"));
        assert_eq!(*run.failures(), [whole]);
        assert_eq!((run.sent(), run.requests().len()), (vec![3, 4, 5], 2));
    }
}

#[test]
fn a_stated_limit_that_outlasts_the_patience_gives_up_the_whole_batch() {
    let limits: [fn(Builder) -> Builder; 2] = [|b| b.retries(60), |b| b.retry_for(PATIENCE * 2)];
    for limit in limits {
        let mut run = Run::new(limit(batches_of(3)), rejecting(|item| item == 1));
        run.offer(6);
        run.sim.pass(PATIENCE * 3);
        assert_eq!(*run.failures(), [(vec![0, 1, 2], Why::Error(503))]);
        assert!(run.overtaken_at(2) > Some(PATIENCE));
    }
}
