//! A profile's charts: the roofline, the steps' scaling and the sweeps.

use super::{Measurement, Profile};
use crate::plot::{Axis, Chart, Figure, Series};

/// A series for each workload. `point` gets a row, and the workload's first row.
fn by_workload(
    rows: &[Measurement],
    point: impl Fn(&Measurement, &Measurement) -> Option<(f64, f64)>,
) -> Vec<Series> {
    let series = |rows: &[Measurement]| Series {
        name: rows[0].name.into(),
        points: rows.iter().filter_map(|row| point(row, &rows[0])).collect(),
    };
    rows.chunk_by(|a, b| a.name == b.name).map(series).collect()
}

impl Profile {
    /// A chart of each thing that was measured.
    pub fn figure(&self) -> Figure {
        let levels: Vec<String> = frbm_kernels::Isa::available().map(|isa| isa.name().into()).collect();
        let level = |row: &Measurement| levels.iter().position(|name| name == row.isa).map(|at| at as f64);
        let charts = [
            self.roofline(),
            self.cores(),
            Chart {
                title: "Threads".into(),
                x: Axis::new("threads", false),
                y: Axis::new("speed-up over one thread", false),
                series: by_workload(&self.thread_sweep, |row, first| {
                    Some((row.threads as f64, row.per_second / first.per_second))
                }),
            },
            Chart {
                title: "Instruction levels".into(),
                y: Axis::new("speed-up over portable", false),
                series: by_workload(&self.isa_sweep, |row, first| {
                    Some((level(row)?, row.per_second / first.per_second))
                }),
                x: Axis { categories: levels.clone(), ..Axis::new("level", false) },
            },
            Chart {
                title: "Sizes across the caches".into(),
                x: Axis::new("KiB read", true),
                y: Axis::new("G elements/s", false),
                series: by_workload(&self.size_sweep, |row, _| {
                    Some((row.bytes? as f64 / 1024.0, row.per_second / 1e9))
                }),
            },
        ];
        Figure(charts.into_iter().filter(|chart| !chart.series.is_empty()).collect())
    }

    fn cores(&self) -> Chart {
        let mut series = Vec::new();
        for step in self.scaling.iter().filter(|step| !step.cores.is_empty()) {
            let name = step.name.trim_start_matches("step-");
            let predicted =
                step.cores.iter().filter_map(|row| Some((row.cores as f64, row.predicted.as_ref()?.speedup)));
            series.push(Series { name: format!("{name}, predicted"), points: predicted.collect() });
            let measured = step.cores.iter().filter_map(|row| Some((row.cores as f64, row.measured?)));
            series.push(Series { name: format!("{name}, measured"), points: measured.collect() });
        }
        series.retain(|series| !series.points.is_empty());
        Chart {
            title: "A training step on more cores".into(),
            x: Axis::new("cores", true),
            y: Axis::new("speed-up over one thread", true),
            series,
        }
    }

    fn roofline(&self) -> Chart {
        let mut series = by_workload(&self.kernels, |row, _| {
            Some((1e9 * row.gflops? * row.seconds / row.bytes? as f64, row.gflops?))
        });
        let widest =
            series.iter().flat_map(|series| &series.points).map(|point| 2.0 * point.0).fold(100.0, f64::max);
        let bandwidth = self.limits.memory_bytes / 1e9;
        for (name, rate) in
            [("f32 roof", self.limits.multiply_adds), ("byte roof", self.limits.byte_multiply_adds)]
        {
            let peak = 2e-9 * rate;
            series.push(Series {
                name: name.into(),
                points: vec![(0.25, 0.25 * bandwidth), (peak / bandwidth, peak), (widest, peak)],
            });
        }
        let title = "Roofline of one core and main memory".into();
        Chart { title, x: Axis::new("operations a byte", true), y: Axis::new("G operations/s", true), series }
    }
}
