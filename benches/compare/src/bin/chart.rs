//! Draws the README's chart from the tables in `docs/benchmarks.md`: `cargo run -p compare --bin chart`.

use std::error::Error;
use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// Each bar's table, its row there, and its label.
#[rustfmt::skip]
const HEADLINES: &[(&str, &str, &str)] = &[
    ("A paced record", "Every 50 µs: emitting, mean", "A record to the worker every 50 µs, mean"),
    ("A paced record", "Every 50 µs: emitting, 99th percentile", "The same, 99th percentile"),
    ("A paced record", "Every 50 µs: consumer's processor time", "The same, consumer's processor time"),
    ("Beside a rival", "A put, with up to 1 µs between puts: mean", "A put beside a rival, mean"),
    ("Beside a rival", "A put, with up to 1 µs between puts: 99th percentile", "The same, 99th percentile"),
    ("Refusal", "In a function of its own, 256 bytes, 2 threads", "A refusal"),
    ("MPSC, single takes", "1 producer `try_push`", "try_push and single takes, across cores"),
    ("MPSC, single takes", "1 producer `try_put`", "try_put and single takes, across cores"),
    ("MPSC, one thread", "`try_put` + take", "try_put and take, one thread"),
    ("MPSC, one thread", "Batches + `process_batch`", "Batches and a drain, one thread"),
    ("MPMC", "4 producers, 4 consumers, single takes", "4 producers, 4 consumers"),
    ("Linked", "1 producer, single takes", "Linked queue, across cores"),
    ("Blocking", "1 producer, single takes", "Blocking, 1 producer"),
    ("Async, two threads", "1 producer, single takes", "Async, 1 producer, two threads"),
    ("Async, one thread", "1 producer, single takes, capacity 1", "Async, capacity 1, one thread"),
];

const WIN: RGBColor = RGBColor(31, 119, 180);
const LOSS: RGBColor = RGBColor(217, 95, 2);

struct Bar {
    label: &'static str,
    peer: String,
    /// As the page prints it.
    figure: String,
    ratio: f64,
}

/// A row's third cell names the fastest peer, and ends with its ratio.
fn read_bar(page: &str, (table, row, label): (&str, &str, &'static str)) -> Option<Bar> {
    let (_, section) = page.split_once(&format!("# {table}\n"))?;
    let mut lines = section.lines().take_while(|line| !line.starts_with('#'));
    let cells = lines.find_map(|line| line.strip_prefix(&format!("| {row} | ")))?;
    let (peer, ratio) = cells.split(" | ").nth(1)?.rsplit_once(' ')?;
    let (peer, figure) = (peer.to_owned(), ratio.trim_matches('*').to_owned());
    let ratio = figure.parse().ok()?;
    Some(Bar {
        label,
        peer,
        figure,
        ratio,
    })
}

fn draw(bars: &[Bar], svg: &mut String) -> Result<(), Box<dyn Error>> {
    let page = SVGBackend::with_string(svg, (880, 80 + 26 * bars.len() as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let reach = (bars.iter()).fold(2.0, |reach: f64, bar| reach.max(bar.ratio.log2().abs()));
    let mut chart = ChartBuilder::on(&page)
        .margin(20)
        .margin_left(310)
        .margin_top(60)
        .build_cartesian_2d(-reach..reach, bars.len() as f64..0.0)?;
    let font = |side| TextStyle::from(("sans-serif", 17)).pos(Pos::new(side, VPos::Center));
    let title = "The fastest peer's time over permitq's, on a log scale";
    page.draw_text(title, &font(HPos::Center), (440, 18))?;
    let (middle, _) = chart.backend_coord(&(0.0, 0.0));
    page.draw_text(
        "permitq loses",
        &font(HPos::Right).color(&LOSS),
        (middle - 8, 46),
    )?;
    page.draw_text(
        "permitq wins",
        &font(HPos::Left).color(&WIN),
        (middle + 8, 46),
    )?;

    for (row, bar) in (0..).map(f64::from).zip(bars) {
        // The figure goes on the side that the bar leaves empty.
        let (colour, side, gap) = match bar.ratio >= 1.0 {
            true => (WIN, HPos::Right, -8),
            false => (LOSS, HPos::Left, 8),
        };
        let corners = [(0.0, row + 0.15), (bar.ratio.log2(), row + 0.85)];
        chart.draw_series([Rectangle::new(corners, colour.filled())])?;
        let (_, height) = chart.backend_coord(&(0.0, row + 0.5));
        page.draw_text(bar.label, &font(HPos::Left), (12, height))?;
        let figure = format!("{} × {}", bar.figure, bar.peer);
        page.draw_text(&figure, &font(side), (middle + gap, height))?;
    }
    chart.draw_series([PathElement::new(
        [(0.0, 0.0), (0.0, bars.len() as f64)],
        BLACK,
    )])?;
    Ok(page.present()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let page = fs::read_to_string(format!("{root}/docs/benchmarks.md"))?;
    let read = |&it| read_bar(&page, it).ok_or(format!("docs/benchmarks.md has no row {it:?}"));
    let bars: Vec<_> = HEADLINES.iter().map(read).collect::<Result<_, _>>()?;
    let mut svg = String::new();
    draw(&bars, &mut svg)?;
    // Rustdoc copies no images, so its copy of the README carries the chart in a link.
    let link = format!(
        "[speed]: data:image/svg+xml;base64,{}\n\n",
        BASE64_STANDARD.encode(&svg)
    );
    fs::write(format!("{root}/src/guide/speed.md"), link)?;
    Ok(fs::write(format!("{root}/docs/speed.svg"), svg)?)
}
