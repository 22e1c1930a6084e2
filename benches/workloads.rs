//! Every workload at every shape, as `workload/shape`.
//!
//! They run on one thread, which is what a shared machine can time reliably. `RAYON_NUM_THREADS` gives
//! the tasks more, and `FRBM_ISA` picks an instruction level.

use std::{env, time::Duration};

use criterion::{Criterion, Throughput};
use frbm::{
    Isa,
    bench::{Sizes, Subject, WORKLOADS},
};

fn main() {
    let isa: Isa = env::var("FRBM_ISA").map_or(Isa::best(), |name| name.parse().expect("FRBM_ISA"));
    let threads = if env::var_os("RAYON_NUM_THREADS").is_some() { 0 } else { 1 };
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .use_current_thread()
        .build_global()
        .expect("a thread pool");

    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    for workload in WORKLOADS {
        let mut group = criterion.benchmark_group(workload.name);
        for (name, sizes) in Sizes::NAMED.into_iter().take(workload.shapes) {
            let prepare = || workload.prepare(isa, &Subject::new(sizes, None)?);
            // Built on first use, so that a filtered run pays only for its own inputs.
            let mut work = None;
            group.throughput(Throughput::Elements((workload.items)(sizes) as u64));
            group.bench_function(name, |bencher| {
                let work = work.get_or_insert_with(|| prepare().expect("the workload's inputs"));
                bencher.iter(|| work.run());
            });
        }
        group.finish();
    }
    criterion.final_summary();
}
