//! Every workload at every shape, as `workload/shape`.
//!
//! They run on one thread, which is what a shared machine can time most precisely. `RAYON_NUM_THREADS` gives
//! the tasks more, and `FRBM_ISA` picks an instruction level. A few tasks also run as
//! `workload/small-all-cores`, since one thread cannot show that a phase has become serial.

use std::{
    env,
    time::{Duration, Instant},
};

use criterion::{BenchmarkGroup, Criterion, Throughput, measurement::WallTime};
use frbm::{
    Isa,
    bench::{Sizes, Subject, WORKLOADS, Work, Workload},
};
use rayon::ThreadPoolBuilder;

const ON_ALL_CORES: [&str; 4] = ["step-cd", "step-sampled", "eval", "eval-fitted"];

type Group<'a> = BenchmarkGroup<'a, WallTime>;

fn main() {
    let isa: Isa = env::var("FRBM_ISA").map_or(Isa::best(), |name| name.parse().expect("FRBM_ISA"));
    // Asked for no number, rayon reads the variable.
    let threads = if env::var_os("RAYON_NUM_THREADS").is_some() { 0 } else { 1 };
    ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global().expect("a thread pool");

    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    for workload in WORKLOADS {
        let mut group = criterion.benchmark_group(workload.name);
        for (name, sizes) in Sizes::NAMED.into_iter().take(workload.shapes) {
            add(&mut group, name, workload, isa, sizes);
        }
        if ON_ALL_CORES.contains(&workload.name) {
            add_on_all_cores(&mut group, "small-all-cores", workload, isa, Sizes::SMALL);
        }
        group.finish();
    }
    criterion.final_summary();
}

fn add(group: &mut Group<'_>, name: &str, workload: &Workload, isa: Isa, sizes: Sizes) {
    // Built on first use, so that a filtered run pays only for its own inputs.
    let mut work = None;
    group.throughput(throughput(workload, sizes));
    group.bench_function(name, |bencher| {
        let work = work.get_or_insert_with(|| prepare(workload, isa, sizes));
        bencher.iter(|| work.run());
    });
}

fn add_on_all_cores(group: &mut Group<'_>, name: &str, workload: &Workload, isa: Isa, sizes: Sizes) {
    let mut pool = None;
    let mut work = None;
    group.throughput(throughput(workload, sizes));
    group.bench_function(name, |bencher| {
        let pool = pool.get_or_insert_with(|| ThreadPoolBuilder::new().build().expect("a thread pool"));
        // Prepared in the pool, since a task makes a buffer for each thread that it sees.
        let work = work.get_or_insert_with(|| pool.install(|| prepare(workload, isa, sizes)));
        // Timed from inside the pool, where training runs too, so that entering it is not counted.
        bencher.iter_custom(|runs| pool.install(|| time(work, runs)));
    });
}

fn time(work: &mut Work, runs: u64) -> Duration {
    let start = Instant::now();
    for _ in 0..runs {
        work.run();
    }
    start.elapsed()
}

fn throughput(workload: &Workload, sizes: Sizes) -> Throughput {
    Throughput::Elements((workload.items)(sizes) as u64)
}

fn prepare(workload: &Workload, isa: Isa, sizes: Sizes) -> Work {
    let subject = Subject::new(sizes, None).expect("a model of these sizes");
    workload.prepare(isa, &subject).expect("the workload's inputs")
}
