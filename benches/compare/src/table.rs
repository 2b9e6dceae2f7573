//! Running rows, and printing them as Markdown.

use std::time::Duration;

use crate::job::{Job, Lineup, QueueOption, Run, Shape, Subject};
use crate::jobs::immediate::atomic_add;
use crate::measure::{Runner, median, pairs};
use crate::settings::Settings;

/// The least ratio that prints as 1.00.
const LEVEL: f64 = 0.995;

pub struct Row {
    name: &'static str,
    figures: &'static [&'static str],
    shape: Shape,
    length: Duration,
    ours: Run,
    peers: Vec<(&'static str, Run)>,
}

/// Job `J` on permitq's `S`, and on the peers of its class.
pub fn row<S: Subject, J: Job<S> + Lineup<S::Class>>(name: &'static str, shape: Shape) -> Row {
    let millis = if shape.is_crowded() {
        // Many time slices, or the row would measure where the threads happened to start.
        50
    } else if shape.one_thread {
        10
    } else {
        25
    };
    Row {
        name,
        figures: J::FIGURES,
        shape,
        length: Duration::from_millis(millis),
        ours: J::run,
        peers: J::peers(),
    }
}

/// Job `J` on permitq's `S` with `option`, beside the same with none.
pub fn row_with<S: Subject, J: Job<S> + Lineup<S::Class>>(
    option: QueueOption,
    name: &'static str,
    shape: Shape,
) -> Row {
    let plain: Run = |shape, items| {
        J::run(
            Shape {
                option: None,
                ..shape
            },
            items,
        )
    };
    let shape = Shape {
        option: Some(option),
        ..shape
    };
    Row {
        peers: vec![("no options", plain)],
        ..row::<S, J>(name, shape)
    }
}

impl Row {
    /// For a row that needs longer runs to gather its samples.
    pub fn run_millis(mut self, millis: u64) -> Self {
        self.length = Duration::from_millis(millis);
        self
    }
}

/// The tables of one bench target.
pub struct Report {
    settings: Settings,
    /// For each line printed, the fastest peer's time over ours.
    against_fastest: Vec<f64>,
    any_row: bool,
}

impl Report {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            against_fastest: Vec::new(),
            any_row: false,
        }
    }

    /// Prints our time on each row, and each peer's time over ours.
    pub fn compare(&mut self, title: &str, mut rows: Vec<Row>) {
        for row in &mut rows {
            row.peers.retain(|peer| self.settings.wants_peer(peer.0));
        }
        rows.retain(|row| !row.peers.is_empty());
        let rows = self.select(title, rows);
        let mut columns = Vec::new();
        for &(label, _) in rows.iter().flat_map(|row| &row.peers) {
            if !columns.contains(&label) {
                columns.push(label);
            }
        }
        if !rows.is_empty() {
            print_heading(title, &[&["ns", "Fastest peer"], &columns[..]].concat());
        }
        for row in &rows {
            self.compare_row(row, &columns);
        }
    }

    fn compare_row(&mut self, row: &Row, columns: &[&str]) {
        let runner = |&(label, run): &(&str, Run)| self.runner(row, label, run, row.shape);
        let mut peers: Vec<_> = row.peers.iter().map(runner).collect();
        let mut ours = runner(&("permitq", row.ours));
        let pairs = pairs(&mut ours, &mut peers, self.settings.rounds());

        for (figure, suffix) in row.figures.iter().enumerate() {
            let ratios: Vec<_> = std::iter::zip(&row.peers, &pairs)
                .map(|(&(label, _), pairs)| {
                    let ratios = pairs.iter().map(|pair| pair.1[figure] / pair.0[figure]);
                    (label, median(ratios))
                })
                .collect();
            let &(fastest, least) = ratios.iter().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
            if row.shape.option.is_none() {
                self.against_fastest.push(least);
            }

            let mut cells = vec![
                match *suffix {
                    "" => row.name.to_owned(),
                    _ => format!("{}: {suffix}", row.name),
                },
                nanos(median(pairs.iter().flatten().map(|pair| pair.0[figure]))),
                format!("{fastest} {}", ratio(least)),
            ];
            cells.extend(columns.iter().map(|&column| {
                let peer = ratios.iter().find(|peer| peer.0 == column);
                peer.map_or(String::new(), |peer| ratio(peer.1))
            }));
            print_cells(&cells);
        }
    }

    /// Prints what each option adds to our time on each row, in uncontended atomic adds.
    pub fn costs(&mut self, title: &str, options: &[(&str, QueueOption)], rows: Vec<Row>) {
        let rows = self.select(title, rows);
        if !rows.is_empty() {
            let labels: Vec<_> = options.iter().map(|option| option.0).collect();
            print_heading(title, &[&["ns", "An add, ns"], &labels[..]].concat());
        }
        for row in &rows {
            let with_option = |&(label, option): &(&str, QueueOption)| {
                let mut shape = row.shape;
                shape.option = Some(option);
                self.runner(row, label, row.ours, shape)
            };
            let mut others: Vec<_> = options.iter().map(with_option).collect();
            others.push(self.runner(row, "an add", atomic_add, row.shape));
            let mut plain = self.runner(row, "no option", row.ours, row.shape);
            let mut pairs = pairs(&mut plain, &mut others, self.settings.rounds());

            let add = median(pairs.pop().unwrap().iter().map(|pair| pair.1[0]));
            let plain = median(pairs.iter().flatten().map(|pair| pair.0[0]));
            let mut cells = vec![row.name.to_owned(), nanos(plain), nanos(add)];
            cells.extend(pairs.iter().map(|pairs| {
                let added = median(pairs.iter().map(|pair| pair.1[0] - pair.0[0]));
                format!("{:.1}", added / add)
            }));
            print_cells(&cells);
        }
    }

    /// Prints how permitq did against the fastest peer, over all the lines.
    pub fn finish(self) {
        if !self.any_row {
            eprintln!("no row of this target passes the filters: --list names the rows");
        }
        let (ratios, lines) = (&self.against_fastest, self.against_fastest.len());
        if lines > 0 {
            let won = ratios.iter().filter(|&&ratio| ratio >= LEVEL).count();
            let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / lines as f64).exp();
            println!(
                "\npermitq is the fastest on {won} of {lines} rows. Against the fastest peer on \
                 each, the geometric mean is {mean:.2}."
            );
        }
    }

    /// The rows to run. A filter sees the table's title before each row's name.
    fn select(&mut self, title: &str, mut rows: Vec<Row>) -> Vec<Row> {
        let full_name = |row: &Row| format!("{title}: {}", row.name).replace('`', "");
        rows.retain(|row| self.settings.wants_row(&full_name(row)));
        self.any_row |= !rows.is_empty();
        if self.settings.list {
            rows.drain(..)
                .for_each(|row| println!("{}", full_name(&row)));
        }
        rows
    }

    fn runner(&self, row: &Row, label: &str, run: Run, shape: Shape) -> Runner {
        let length = row.length / if self.settings.short { 2 } else { 1 };
        Runner::new(format!("{}, {label}", row.name), run, shape, length)
    }
}

fn print_heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| Work | {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len()));
}

fn print_cells(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

fn nanos(nanos: f64) -> String {
    let decimals = usize::from(nanos < 100.0) + usize::from(nanos < 1.0);
    format!("{nanos:.decimals$}")
}

/// A loss is bold.
fn ratio(ratio: f64) -> String {
    match ratio {
        ..LEVEL => format!("**{ratio:.2}**"),
        LEVEL..2.0 => format!("{ratio:.2}"),
        2.0..10.0 => format!("{ratio:.1}"),
        _ => format!("{ratio:.0}"),
    }
}
