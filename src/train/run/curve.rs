//! What validation has found so far.

use serde::{Deserialize, Serialize};

use super::CurvePoint;
use crate::model::Parameters;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct LearningCurve {
    pub points: Vec<CurvePoint>,
    /// The point whose model is kept.
    pub best: Option<CurvePoint>,
    /// The time spent, over all resumptions.
    pub seconds: f64,
    pub validation_seconds: f64,
}

/// The curve, with the parameters at its best point.
#[derive(Debug, Default)]
pub(super) struct Results {
    pub curve: LearningCurve,
    pub best_parameters: Option<Parameters>,
}

impl Results {
    /// Adds a point, and keeps its parameters if none were better. Without validation the latest are best.
    pub(super) fn add(&mut self, point: CurvePoint, parameters: &Parameters) {
        self.curve.points.push(point);
        let best_so_far = self.curve.best.and_then(|best| best.validation_perplexity);
        if best_so_far.zip(point.validation_perplexity).is_some_and(|(best, now)| now >= best) {
            return;
        }
        self.curve.best = Some(point);
        // Dropped first, so that there are never three copies.
        self.best_parameters = None;
        self.best_parameters = Some(parameters.clone());
    }
}
