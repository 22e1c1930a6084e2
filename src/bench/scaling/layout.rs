//! Lays a phase's tasks out on simulated cores, as the trainer's team of threads would.
//!
//! Each core starts with a stretch of the tasks. When those are done it takes the last of the next core that
//! has any left.

use std::ops::Range;

use crate::train::dealt;

struct Core {
    busy_until: f64,
    queue: Range<usize>,
}

/// When the last of `tasks` ends. `seconds(task, core)` is asked once for each task, as it starts.
pub(super) fn finish_time(tasks: usize, count: usize, mut seconds: impl FnMut(usize, usize) -> f64) -> f64 {
    let mut cores: Vec<_> =
        (0..count).map(|core| Core { busy_until: 0.0, queue: dealt(tasks, count, core) }).collect();
    for _ in 0..tasks {
        // Of the cores that are free at once, one with tasks of its own gets to them before a thief does.
        let readiness = |core: usize| (cores[core].busy_until, cores[core].queue.is_empty());
        let sooner =
            |&a: &usize, &b: &usize| readiness(a).partial_cmp(&readiness(b)).expect("times are finite");
        let free = (0..count).min_by(sooner).expect("there is a core");
        let own = cores[free].queue.next();
        let task = own.or_else(|| steal(&mut cores, free)).expect("a task is left");
        cores[free].busy_until += seconds(task, free);
    }
    cores.iter().map(|core| core.busy_until).fold(0.0, f64::max)
}

fn steal(cores: &mut [Core], thief: usize) -> Option<usize> {
    let (before, after) = cores.split_at_mut(thief);
    after.iter_mut().chain(before).find_map(|core| core.queue.next_back())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(tasks: &[f64], cores: usize) -> f64 {
        finish_time(tasks.len(), cores, |task, _| tasks[task])
    }

    #[test]
    fn equal_tasks_go_in_waves() {
        for (tasks, cores, waves) in [(0, 4, 0), (8, 1, 8), (8, 2, 4), (8, 8, 1), (8, 64, 1), (33, 32, 2)] {
            assert_eq!(time(&vec![1.0; tasks], cores), f64::from(waves), "{tasks} tasks on {cores} cores");
        }
    }

    #[test]
    fn a_long_task_hides_the_others_only_if_it_starts_early() {
        assert_eq!(time(&[4.0, 1.0, 1.0, 1.0, 1.0], 2), 4.0);
        assert_eq!(time(&[1.0, 1.0, 1.0, 1.0, 4.0], 2), 5.0);
    }

    #[test]
    fn each_task_runs_once_on_the_core_that_it_was_dealt_to() {
        let mut placed = Vec::new();
        finish_time(6, 2, |task, core| {
            placed.push((task, core));
            1.0
        });
        placed.sort_unstable();
        assert_eq!(placed, [(0, 0), (1, 0), (2, 0), (3, 1), (4, 1), (5, 1)]);
    }
}
