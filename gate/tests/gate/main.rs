//! The gate's tests, in one program. None of them depends on this machine's speed.

mod commands;
mod criterion_versions;
mod histories;
mod made_up;
mod reports;
mod scratch;
mod verdicts;
