//! The workloads, defined once for criterion and for `frbm bench`, and the profiler that measures them.

mod figure;
mod inputs;
mod kernels;
mod machine;
mod profile;
mod scaling;
mod tasks;
mod timing;
mod workload;

pub use inputs::{Sizes, Subject};
pub use machine::{Cache, Limits, Machine};
pub use profile::{Measurement, Profile, Profiler};
pub use scaling::{Links, Prediction, Scaling, Speedup, TaskTime, Traffic};
pub use workload::{WORKLOADS, Work, Workload};
