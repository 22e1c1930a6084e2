//! From one thread's times to a step's time on any number of cores.

use serde::Serialize;

use super::{Links, layout::finish_time, replay::StepTimes};
use crate::train::{Flow, Pattern, Task};

/// A step's predicted mean time, in seconds. The five parts add up to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Prediction {
    /// Over one thread.
    pub speedup: f64,
    /// The whole step.
    pub seconds: f64,
    /// The tasks, if they were shared out evenly.
    pub work: f64,
    /// Waiting for the last task of each phase.
    pub idle: f64,
    /// Moving bytes between cores.
    pub traffic: f64,
    /// The barriers.
    pub barriers: f64,
    /// What runs outside any task.
    pub serial: f64,
    /// Each phase with its barrier. With `serial`, these add up to the step too.
    pub phases: Vec<f64>,
}

/// All that a prediction rests on.
pub(super) struct Evidence<'a> {
    pub steps: &'a [StepTimes],
    pub flows: &'a [Flow],
    pub links: Links,
}

/// What traffic adds to the tasks of one kind.
#[derive(Default)]
struct Surcharge {
    each_task: f64,
    /// For the first such task on each core.
    each_core: f64,
}

impl Evidence<'_> {
    pub(super) fn predict(&self, cores: usize) -> Prediction {
        let share = 1.0 / self.steps.len() as f64;
        let mut mean = Prediction { phases: vec![0.0; self.steps[0].phases.len()], ..Prediction::default() };
        for step in self.steps {
            mean.serial += share * step.outside_tasks;
            for (phase, tasks) in step.phases.iter().enumerate() {
                let even = tasks.iter().map(|(_, seconds)| seconds).sum::<f64>() / cores as f64;
                let laid_out = finish_time(tasks.len(), cores, |task, _| tasks[task].1);
                let with_traffic = self.finish_time_with_traffic(step, tasks, cores);
                let barrier = self.links.barrier_on(cores.min(tasks.len()));
                mean.work += share * even;
                mean.idle += share * (laid_out - even);
                mean.traffic += share * (with_traffic - laid_out);
                mean.barriers += share * barrier;
                mean.phases[phase] += share * (with_traffic + barrier);
            }
        }
        mean.seconds = mean.serial + mean.phases.iter().sum::<f64>();
        mean.speedup = share * self.steps.iter().map(StepTimes::seconds).sum::<f64>() / mean.seconds;
        mean
    }

    fn finish_time_with_traffic(&self, step: &StepTimes, tasks: &[(Task, f64)], cores: usize) -> f64 {
        let mut kinds: Vec<Task> = tasks.iter().map(|&(kind, _)| kind).collect();
        kinds.dedup();
        let surcharges: Vec<Surcharge> =
            kinds.iter().map(|&kind| self.surcharge(step, kind, cores)).collect();
        let mut has_paid = vec![vec![false; kinds.len()]; cores];
        finish_time(tasks.len(), cores, |task, core| {
            let (kind, seconds) = tasks[task];
            let kind = kinds.iter().position(|&other| other == kind).expect("every kind is listed");
            let is_first = !std::mem::replace(&mut has_paid[core][kind], true);
            seconds + surcharges[kind].each_task + if is_first { surcharges[kind].each_core } else { 0.0 }
        })
    }

    fn surcharge(&self, step: &StepTimes, kind: Task, cores: usize) -> Surcharge {
        let count = |kind: Task| step.tasks().filter(|&(other, _)| other == kind).count();
        let tasks = count(kind) as f64;
        // By chance, a byte's reader may be the core that wrote it.
        let crossing = 1.0 - 1.0 / cores as f64;
        let mut surcharge = Surcharge::default();
        for flow in self.flows.iter().filter(|flow| count(flow.reader) > 0) {
            let reading = crossing * flow.bytes as f64 * self.links.read_seconds_per_byte;
            let writing = crossing * flow.written as f64 * self.links.write_seconds_per_byte;
            if flow.reader == kind {
                let copies = cores.min(count(flow.writer)) as f64;
                match flow.pattern {
                    Pattern::OneToOne => surcharge.each_task += reading / tasks,
                    Pattern::ToEachCore => surcharge.each_core += reading,
                    Pattern::FromEachCore => surcharge.each_task += copies * reading / tasks,
                }
            }
            if flow.writer == kind {
                match flow.pattern {
                    Pattern::OneToOne | Pattern::ToEachCore => surcharge.each_task += writing / tasks,
                    Pattern::FromEachCore => surcharge.each_core += writing,
                }
            }
        }
        surcharge
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FREE: Links =
        Links { cores: 2, barrier_seconds: 0.0, read_seconds_per_byte: 0.0, write_seconds_per_byte: 0.0 };

    /// Eight shards of 10 s, then sixteen tiles of 1 s.
    fn step(serial: f64) -> StepTimes {
        StepTimes {
            phases: vec![vec![(Task::Shard, 10.0); 8], vec![(Task::UpdateTile, 1.0); 16]],
            outside_tasks: serial,
        }
    }

    #[test]
    fn the_serial_part_and_the_shards_limit_the_speedup() {
        let evidence = Evidence { steps: &[step(4.0)], flows: &[], links: FREE };
        assert_eq!(evidence.predict(1).speedup, 1.0);
        assert_eq!(evidence.predict(8).speedup, 100.0 / 16.0);
        let wide = evidence.predict(32);
        assert_eq!([wide.work, wide.idle, wide.serial, wide.seconds], [3.0, 8.0, 4.0, 15.0]);
    }

    #[test]
    fn a_rare_long_task_counts_by_how_often_it_comes() {
        let mut refreshing = step(0.0);
        refreshing.phases[0].insert(0, (Task::Precondition, 30.0));
        let steps = [refreshing, step(0.0), step(0.0), step(0.0)];
        assert_eq!(Evidence { steps: &steps, flows: &[], links: FREE }.predict(16).phases, [15.0, 1.0]);
    }

    #[test]
    fn a_barrier_grows_with_the_log_of_the_cores_that_have_a_task() {
        let links = Links { barrier_seconds: 0.5, ..FREE };
        let evidence = Evidence { steps: &[step(0.0)], flows: &[], links };
        assert_eq!([1, 2, 8, 64].map(|cores| evidence.predict(cores).barriers), [0.0, 1.0, 3.0, 3.5]);
    }

    #[test]
    fn bytes_are_charged_as_often_as_they_cross() {
        let links = Links { read_seconds_per_byte: 1.0, write_seconds_per_byte: 0.5, ..FREE };
        let traffic = |pattern, cores| {
            let flow = Flow {
                name: "",
                writer: Task::Shard,
                reader: Task::UpdateTile,
                bytes: 64,
                written: 64,
                pattern,
            };
            Evidence { steps: &[step(0.0)], flows: &[flow], links }.predict(cores).traffic
        };
        // On four cores, 48 of the 64 bytes cross.
        assert_eq!(traffic(Pattern::OneToOne, 4), 24.0 / 4.0 + 48.0 / 4.0);
        assert_eq!(traffic(Pattern::ToEachCore, 4), 24.0 / 4.0 + 48.0);
        assert_eq!(traffic(Pattern::FromEachCore, 4), 24.0 + 48.0);
        // Only eight of sixteen cores have a sum to be read.
        assert_eq!(traffic(Pattern::FromEachCore, 16), 30.0 + 8.0 * 60.0 / 16.0);
        assert_eq!(traffic(Pattern::FromEachCore, 1), 0.0);
    }
}
