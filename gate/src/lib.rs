//! The workings of `cargo perf-gate`, whose manual is its README. This library serves that program and its
//! tests, and is not a stable interface.
//!
//! There are three commands: [`compare`], [`history`] and [`bisect`]. Each asks a [`lab::Lab`] to build
//! revisions and to time their benchmarks; [`build`] and [`criterion`] are the real one. Every verdict comes
//! the same way: [`plan`] chooses benchmarks, [`schedule`] times two revisions in turn, and [`verdict`] judges
//! the ratios. [`report`] says what was found.

pub mod bisect;
pub mod build;
pub mod compare;
pub mod config;
pub mod criterion;
pub mod git;
pub mod history;
pub mod interval;
pub mod lab;
pub mod plan;
pub mod report;
pub mod schedule;
pub mod verdict;
