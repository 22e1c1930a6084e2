//! A profile's charts: the roofline, the splits by kernel, the steps' scaling and the sweeps.

use std::time::Duration;

use super::{Measurement, Profile, Split};
use crate::plot::{Axis, Chart, Figure, Look, Series};

const GIGA: f64 = 1e9;
/// The most bars in a split's chart, beside that of the time outside the kernels.
const SPLIT_BARS: usize = 10;

impl Profile {
    /// A line that says what was measured, on what.
    pub fn heading(&self) -> String {
        let machine = &self.machine;
        let shape = &self.shape;
        let without_dot = if machine.byte_dot { "" } else { " without the byte dot product" };
        let caches: String =
            machine.caches.iter().map(|cache| format!(", L{} {} KiB", cache.level, cache.kib)).collect();
        format!(
            "{}{caches}; level {}{without_dot}; V {}, D {}, H {}, n {}, batch {}",
            machine.cpu,
            machine.isa,
            shape.vocabulary,
            shape.features,
            shape.hidden,
            shape.context,
            shape.batch
        )
    }

    /// A chart of each thing that was measured.
    pub fn figure(&self) -> Figure {
        let mut charts = Vec::from_iter(self.roofline());
        charts.extend(self.splits.iter().map(split_chart));
        for mut sweep in [self.sizes(), self.levels(), self.cores(), self.threads()] {
            // One point shows no trend.
            sweep.series.retain(|series| series.points.len() > 1);
            if !sweep.series.is_empty() {
                charts.push(sweep);
            }
        }
        Figure { heading: Some(self.heading()), charts }
    }

    /// A flat roof for each kind of operation, and a slope for each level of memory. A kernel is pinned to the
    /// roof that binds it, and has that roof's colour.
    fn roofline(&self) -> Option<Chart> {
        let intensities = self.kernels.iter().filter_map(|row| row.operations_per_byte);
        let [operations, levels] = self.limits.named();
        let rates = |limits: &[(&str, f64)]| limits.iter().map(|&(_, rate)| rate).collect::<Vec<_>>();
        let highest_rate = rates(&operations).into_iter().reduce(f64::max)?;
        let widest_bandwidth = rates(&levels).into_iter().reduce(f64::max)?;
        let narrowest_bandwidth = rates(&levels).into_iter().reduce(f64::min)?;
        let left = intensities.clone().reduce(f64::min)?.min(0.2) / 2.0;
        let right = intensities.reduce(f64::max)?.max(highest_rate / narrowest_bandwidth) * 2.0;

        let mut series = Vec::new();
        for &(name, rate) in &operations {
            let start = (rate / widest_bandwidth).max(left);
            let roof = Series::line(
                &format!("{name}, {:.1} G/s", rate / GIGA),
                [(start, rate / GIGA), (right, rate / GIGA)],
            );
            // Many cores do as many of these as of multiply-adds, and one line would hide the other.
            series.push(Series {
                look: if name == "add+multiply" { Look::Dashed } else { Look::Curve },
                ..roof
            });
        }
        for &(name, bandwidth) in &levels {
            let ends = [left, highest_rate / bandwidth].map(|x| (x, x * bandwidth / GIGA));
            let slope = Series::line(&format!("{name}, {:.0} GB/s", bandwidth / GIGA), ends);
            series.push(Series { look: Look::Curve, ..slope });
        }
        let roofs = [operations, levels].concat();
        let pin = |(row, number): (&Measurement, usize)| {
            let x = row.operations_per_byte?;
            let y = row.operations_per_second? / GIGA;
            let percent = row.percent_of_limit?;
            let limit = row.limit?;
            let level = row.level?;
            let source = if level == limit { String::new() } else { format!(", from {level}") };
            Some(Series {
                name: format!("{number}. {}: {percent:.0}% of {limit}{source}", row.name),
                points: vec![(x, y), (x, y * 100.0 / percent)],
                look: Look::Pin(number.to_string()),
                color: roofs.iter().position(|&(name, _)| name == limit),
            })
        };
        series.extend(self.kernels.iter().zip(1..).filter_map(pin));

        let x = Axis::logarithmic("operations a byte, from the level that the legend names");
        let y = Axis::logarithmic("G operations/s, of the kernel's main kind");
        Some(Chart { is_large: true, ..Chart::new("Roofline of one core", x, y, series) })
    }

    fn sizes(&self) -> Chart {
        let kib = |row: &Measurement| Some(row.bytes? as f64 / 1024.0);
        let mut series = Vec::new();
        for (color, rows) in by_workload(&self.size_sweep).enumerate() {
            let measured = rows.iter().filter_map(|row| Some((kib(row)?, row.per_second / GIGA)));
            series.push(Series { color: Some(color), ..Series::line(rows[0].name, measured) });
            let at_limit =
                |row: &Measurement| Some((kib(row)?, row.per_second / GIGA * 100.0 / row.percent_of_limit?));
            let limit = Series::line("its limit", rows.iter().filter_map(at_limit));
            series.push(Series { look: Look::Dashed, color: Some(color), ..limit });
        }
        let caches = self.machine.caches.iter().map(|cache| (cache.kib as f64, format!("L{}", cache.level)));
        let x = Axis::logarithmic("KiB read");
        let y = Axis::logarithmic("G elements/s");
        Chart { marks: caches.collect(), ..Chart::new("Sizes across the caches", x, y, series) }
    }

    fn levels(&self) -> Chart {
        let first_workload = by_workload(&self.isa_sweep).next().unwrap_or_default();
        let categories = first_workload.iter().map(|row| row.isa.into()).collect();
        let series = speedups(&self.isa_sweep);
        let x = Axis { categories, ..Axis::linear("level") };
        Chart::new("Instruction levels", x, Axis::linear("speed-up over portable"), series)
    }

    fn threads(&self) -> Chart {
        let series = speedups(&self.thread_sweep);
        let first_workload = by_workload(&self.thread_sweep).next().unwrap_or_default();
        let categories = first_workload.iter().map(|row| row.threads.to_string()).collect();
        let x = Axis { categories, ..Axis::linear("threads") };
        Chart::new("Scoring on more threads", x, Axis::linear("speed-up over one thread"), series)
    }

    fn cores(&self) -> Chart {
        let mut series = Vec::new();
        for (color, step) in self.scaling.iter().enumerate() {
            let name = step.name.trim_start_matches("step-");
            // Each line starts from one core, which is its own measure.
            let mut measured = Series::line(&format!("{name}, measured"), [(1.0, 1.0)]);
            let mut predicted = Series::line(&format!("{name}, predicted"), [(1.0, 1.0)]);
            for row in &step.cores {
                let cores = row.cores as f64;
                measured.points.extend(row.measured.map(|speedup| (cores, speedup)));
                predicted.points.extend(row.predicted.as_ref().map(|prediction| (cores, prediction.speedup)));
            }
            series.push(Series { color: Some(color), ..measured });
            series.push(Series { color: Some(color), look: Look::Dashed, ..predicted });
        }
        let y = Axis::logarithmic("speed-up over one thread");
        Chart::new("A training step on more cores", Axis::logarithmic("cores"), y, series)
    }
}

fn by_workload(rows: &[Measurement]) -> impl Iterator<Item = &[Measurement]> {
    rows.chunk_by(|a, b| a.name == b.name)
}

/// For each workload, the speed-up of its rows over the first, at the places 0, 1, 2 and so on.
fn speedups(rows: &[Measurement]) -> Vec<Series> {
    let series = |rows: &[Measurement]| {
        let speedup =
            |(place, row): (usize, &Measurement)| (place as f64, row.per_second / rows[0].per_second);
        Series::line(rows[0].name, rows.iter().enumerate().map(speedup))
    };
    by_workload(rows).map(series).collect()
}

/// A bar for each kernel, with the largest saving at the top.
fn split_chart(split: &Split) -> Chart {
    let percent = |seconds: f64| 100.0 * seconds / split.seconds;
    let bars = |name, color| Series { look: Look::Bars, color: Some(color), ..Series::line(name, []) };
    let mut whole = bars("could be saved", 1);
    let mut at_limit = bars("time at the limit", 0);
    let mut rest = bars("no limit shown", 9);

    let (shown, others) = split.kernels.split_at(split.kernels.len().min(SPLIT_BARS));
    let mut categories = Vec::new();
    let mut next_place = |name: &str| {
        categories.push(name.to_string());
        (categories.len() - 1) as f64
    };
    rest.points.push((percent(split.outside_seconds), next_place("outside the kernels")));
    if !others.is_empty() {
        let seconds = others.iter().map(|kernel| kernel.seconds).sum();
        rest.points.push((percent(seconds), next_place("other kernels")));
    }
    for kernel in shown.iter().rev() {
        let place = next_place(kernel.name);
        whole.points.push((percent(kernel.seconds), place));
        at_limit.points.push((percent(kernel.seconds - kernel.saving_seconds), place));
    }
    let caveat = if split.has_too_few_samples() { ": too few samples" } else { "" };
    let title = format!("{} by kernel{caveat}", split.name);
    let x = Axis::linear(&format!("% of {:.1?} on one thread", Duration::from_secs_f64(split.seconds)));
    Chart::new(&title, x, Axis { categories, ..Axis::linear("") }, vec![whole, at_limit, rest])
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::{
        Isa,
        bench::{Profiler, Sizes, Subject},
        plot::Look,
    };

    /// The table's percentage sets the top of a pin, and the limits set the roofs.
    #[test]
    fn each_pin_ends_on_the_roof_of_its_colour() {
        let only = ["projection", "byte-projection", "hidden-product-one", "fixed-sum", "log-sum-exp"];
        let only = only.map(String::from).to_vec();
        let profiler = Profiler { isa: Isa::best(), only, sweeps: false, budget: Duration::from_millis(1) };
        let subject = Subject::new(Sizes { vocabulary: 2000, ..Sizes::SMALL }, None).unwrap();
        let figure = profiler.run(&subject, |_| {}).unwrap().figure();
        let [roofline] = &figure.charts[..] else { panic!("nothing else was measured") };

        let pins: Vec<_> =
            roofline.series.iter().filter(|series| matches!(series.look, Look::Pin(_))).collect();
        assert_eq!(pins.len(), 5);
        for pin in pins {
            let (x, top) = pin.points[1];
            let [start, end] = roofline.series[pin.color.unwrap()].points[..] else {
                panic!("a roof has two ends")
            };
            let roof = start.1 + (end.1 - start.1) * (x - start.0) / (end.0 - start.0);
            assert!(
                (start.0..=end.0).contains(&x) && (top / roof - 1.0).abs() < 1e-9,
                "{pin:?} against {roof}"
            );
        }
    }
}
