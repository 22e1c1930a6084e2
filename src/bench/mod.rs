//! The workloads, defined once for criterion and for `frbm bench`, and the profiler that measures them.
//!
//! | File | Job |
//! | --- | --- |
//! | `workload.rs`, `kernels/`, `tasks.rs` | what can be timed |
//! | `sizes.rs`, `inputs.rs` | what it is timed on |
//! | `machine.rs`, `limits.rs` | what one core can do, and so the least time for any work |
//! | `timing.rs`, `measurement.rs` | one workload's speed |
//! | `split.rs` | a step or a job, kernel by kernel |
//! | `scaling/` | a step on more cores |
//! | `profile.rs` | runs all of those |
//! | `compare.rs`, `figure.rs` | a profile against an earlier one, and as a picture |

mod compare;
mod figure;
mod inputs;
mod kernels;
mod limits;
mod machine;
mod measurement;
mod profile;
mod scaling;
mod sizes;
mod split;
mod tasks;
mod timing;
mod workload;

pub use compare::{Change, Comparison, SavedProfile};
pub use inputs::Subject;
pub use limits::{CacheLimit, Limits};
pub use machine::{Cache, Machine};
pub use measurement::{Measurement, SLOWED_CORE};
pub use profile::{Profile, Profiler};
pub use scaling::{Links, Prediction, Scaling, Speedup, TaskTime, Traffic};
pub use sizes::Sizes;
pub use split::{KernelTime, Split};
pub use timing::NOISY_SPREAD;
pub use workload::{WORKLOADS, Work, Workload};
