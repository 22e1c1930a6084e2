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
    /// To displace the model that the run started from, they must be better by `start_margin` nats a token.
    pub(super) fn add(&mut self, point: CurvePoint, parameters: &Parameters, start_margin: f64) {
        self.curve.points.push(point);
        if let Some(best) = self.curve.best
            && let (Some(to_beat), Some(now)) = (best.validation_perplexity, point.validation_perplexity)
        {
            let margin = if best.step == 0 { start_margin } else { 0.0 };
            // A gain of `margin` nats a token divides the perplexity by its exp.
            if now >= to_beat * (-margin).exp() {
                return;
            }
        }
        self.curve.best = Some(point);
        // Dropped first, so that there are never three copies.
        self.best_parameters = None;
        self.best_parameters = Some(parameters.clone());
    }
}
