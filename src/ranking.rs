//! Picking the largest of some values.

/// The positions of the `count` largest values, largest first. Of equal values, the earlier comes first.
pub(crate) fn top_indices(values: &[f64], count: usize) -> Vec<usize> {
    let descending = |a: &usize, b: &usize| values[*b].total_cmp(&values[*a]).then(a.cmp(b));
    let mut order: Vec<usize> = (0..values.len()).collect();
    if count < order.len() {
        order.select_nth_unstable_by(count, descending);
        order.truncate(count);
    }
    order.sort_unstable_by(descending);
    order
}
