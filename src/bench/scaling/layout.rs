//! Lays a phase's tasks out on simulated cores, as rayon would.
//!
//! A core halves its range of tasks until one is left, and queues each second half. When that task ends it
//! takes its own newest half, or else steals another core's oldest.

use std::{collections::VecDeque, ops::Range};

#[derive(Clone, Default)]
struct Core {
    busy_until: f64,
    queue: VecDeque<Range<usize>>,
}

/// When the last of `tasks` ends. `seconds(task, core)` is asked once for each task, as it starts.
pub(super) fn finish_time(tasks: usize, cores: usize, mut seconds: impl FnMut(usize, usize) -> f64) -> f64 {
    let mut cores = vec![Core::default(); cores];
    cores[0].queue.push_back(0..tasks);
    for _ in 0..tasks {
        let free = (0..cores.len()).min_by(|&a, &b| cores[a].busy_until.total_cmp(&cores[b].busy_until));
        let free = free.expect("there is a core");
        let own = cores[free].queue.pop_back();
        let mut range = own.or_else(|| steal(&mut cores, free)).expect("a task is left");
        while range.len() > 1 {
            let middle = range.start + range.len() / 2;
            cores[free].queue.push_back(middle..range.end);
            range.end = middle;
        }
        cores[free].busy_until += seconds(range.start, free);
    }
    cores.iter().map(|core| core.busy_until).fold(0.0, f64::max)
}

/// Rayon goes round the cores from a random one. This starts from the thief, so that it can be repeated.
fn steal(cores: &mut [Core], thief: usize) -> Option<Range<usize>> {
    let (before, after) = cores.split_at_mut(thief);
    after.iter_mut().chain(before).find_map(|core| core.queue.pop_front())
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
        assert_eq!(time(&[1.0, 1.0, 1.0, 1.0, 4.0], 2), 6.0);
    }

    #[test]
    fn each_task_runs_once_and_a_thief_takes_the_far_half() {
        let mut placed = Vec::new();
        finish_time(6, 2, |task, core| {
            placed.push((task, core));
            1.0
        });
        placed.sort_unstable();
        assert_eq!(placed, [(0, 0), (1, 0), (2, 0), (3, 1), (4, 1), (5, 1)]);
    }
}
