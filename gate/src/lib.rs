//! A performance gate for criterion benchmarks; `docs/perf-gate.md` is its manual.
//!
//! A run copies both sides ([`snapshot`]), builds them ([`suite`]), chooses what to compare ([`plan`]),
//! times the two sides in turn ([`schedule`], [`criterion`]), judges the ratios ([`verdict`]) and says
//! what it found ([`report`], [`render`]).

pub mod config;
pub mod criterion;
pub mod git;
pub mod interval;
pub mod plan;
pub mod project;
pub mod render;
pub mod report;
pub mod schedule;
pub mod snapshot;
pub mod suite;
pub mod verdict;
