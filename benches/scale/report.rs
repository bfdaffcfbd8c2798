//! Collects the benchmarks' measurements, and prints a table with the median, minimum and maximum of each.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Report(Vec<Figure>);

#[derive(Serialize)]
struct Figure {
    scenario: String,
    measure: String,
    samples: Vec<f64>,
}

impl Report {
    pub fn add<const N: usize>(&mut self, scenario: &str, samples: [(&str, f64); N]) {
        eprintln!(
            "{scenario}: {}",
            samples.iter().map(|(measure, sample)| format!("{measure} {sample:.2}")).join("; ")
        );
        for (measure, sample) in samples {
            match self.0.iter_mut().find(|figure| figure.scenario == scenario && figure.measure == measure) {
                Some(figure) => figure.samples.push(sample),
                None => self.0.push(Figure {
                    scenario: scenario.to_owned(),
                    measure: measure.to_owned(),
                    samples: vec![sample],
                }),
            }
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:30} {:44} {:>8} {:>8} {:>8} {:>4}", "SCENARIO", "MEASURE", "MEDIAN", "LEAST", "MOST", "RUNS")?;
        for Figure { scenario, measure, samples } in &self.0 {
            let sorted = samples.iter().copied().sorted_by(f64::total_cmp).collect_vec();
            let runs = sorted.len();
            let median = f64::midpoint(sorted[(runs - 1) / 2], sorted[runs / 2]);
            writeln!(f, "{scenario:30} {measure:44} {median:8.2} {:8.2} {:8.2} {runs:4}", sorted[0], sorted[runs - 1])?;
        }
        Ok(())
    }
}
