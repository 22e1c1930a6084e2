//! A set of the nodes of one order, and a sparse map from them to numbers. Each takes about a bit a node, so
//! that it stays in the cache.

const BLOCK: usize = u64::BITS as usize;

#[derive(Debug)]
pub(super) struct NodeSet {
    blocks: Vec<u64>,
}

/// A node's block, and its bit there.
fn place(node: u32) -> (usize, u64) {
    (node as usize / BLOCK, 1 << (node as usize % BLOCK))
}

impl NodeSet {
    pub(super) fn new(slots: usize) -> Self {
        Self { blocks: vec![0; slots.div_ceil(BLOCK)] }
    }

    pub(super) fn insert(&mut self, node: u32) {
        let (block, bit) = place(node);
        self.blocks[block] |= bit;
    }

    pub(super) fn contains(&self, node: u32) -> bool {
        let (block, bit) = place(node);
        self.blocks[block] & bit != 0
    }
}

/// A number for each node, of which only those that are not zero are kept.
#[derive(Debug)]
pub(super) struct SparseValues {
    kept: NodeSet,
    /// For each block of `kept`, where its values begin.
    starts: Vec<u32>,
    values: Vec<f32>,
}

impl SparseValues {
    pub(super) fn new(mut values: Vec<f32>) -> Self {
        let mut kept = NodeSet::new(values.len());
        for (node, &value) in (0..).zip(&values) {
            if value != 0.0 {
                kept.insert(node);
            }
        }
        values.retain(|&value| value != 0.0);
        values.shrink_to_fit();

        let mut starts = Vec::with_capacity(kept.blocks.len());
        let mut start = 0;
        for block in &kept.blocks {
            starts.push(start);
            start += block.count_ones();
        }
        Self { kept, starts, values }
    }

    pub(super) fn get(&self, node: u32) -> f32 {
        if !self.kept.contains(node) {
            return 0.0;
        }
        let (block, bit) = place(node);
        let earlier_in_block = (self.kept.blocks[block] & (bit - 1)).count_ones();
        self.values[(self.starts[block] + earlier_in_block) as usize]
    }
}
