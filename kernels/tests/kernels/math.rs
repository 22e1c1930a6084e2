//! The error bounds of exp, log, sigmoid and softplus.

use frbm_kernels::{Isa, math, reference};

struct Case {
    name: &'static str,
    function: fn(Isa, &mut [f32]),
    exact: fn(f64) -> f64,
    /// In ULP.
    bound: f64,
}

const CASES: [Case; 4] = [
    Case { name: "exp", function: math::exp, exact: f64::exp, bound: 2.0 },
    Case { name: "ln", function: math::ln, exact: f64::ln, bound: 2.0 },
    Case { name: "sigmoid", function: math::sigmoid, exact: reference::sigmoid, bound: 3.0 },
    Case { name: "softplus", function: math::softplus, exact: reference::softplus, bound: 4.0 },
];

/// The error in units of the last place. At a power of two, that is the wider of the two gaps.
fn ulps(actual: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    let flushed = actual == 0.0 && exact.abs() < 1.7e-38;
    if actual == rounded || flushed || (actual.is_nan() && exact.is_nan()) {
        return 0.0;
    }
    let gap_below = f64::from(rounded.abs()) - f64::from(rounded.abs().next_down());
    let gap_above = f64::from(rounded.abs().next_up() - rounded.abs());
    (f64::from(actual) - exact).abs() / gap_below.max(gap_above)
}

fn check(inputs: &[f32]) {
    for Case { name, function, exact, bound } in CASES {
        let exact: Vec<f64> = inputs.iter().map(|&x| exact(x.into())).collect();
        for isa in Isa::available() {
            let mut outputs = inputs.to_vec();
            function(isa, &mut outputs);
            for ((x, y), &exact) in inputs.iter().zip(outputs).zip(&exact) {
                assert!(ulps(y, exact) <= bound, "{isa} {name}({x:e}) = {y:e}, not {exact:e}");
                assert!(!y.is_subnormal(), "{isa} {name}({x:e}) is denormal");
            }
        }
    }
}

#[test]
fn bounds_hold_across_the_floats() {
    check(&(0..=u32::MAX).step_by(4099).map(f32::from_bits).collect::<Vec<_>>());
    check(&[0.0, -0.0, 1.0, 88.72, 88.73, -87.0, -87.4, 1e4, -1e4, 1e-45, f32::MAX, f32::MIN]);
    check(&[f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
}

#[test]
#[ignore = "takes minutes"]
fn bounds_hold_for_every_float() {
    for high in 0..=u32::from(u16::MAX) {
        check(&(0..1 << 16).map(|low| f32::from_bits(high << 16 | low)).collect::<Vec<_>>());
    }
}
