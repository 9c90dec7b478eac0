//! Places the boxes of a graph. Depth runs along a row and turns at its end, as a plough does, so
//! that a long chain of stages fills the page and each stays next to its parent.

pub(super) struct Node {
    /// Positions of earlier nodes.
    pub(super) parents: Vec<usize>,
    pub(super) height: usize,
}

pub(super) struct Grid {
    pub(super) columns: usize,
    pub(super) box_width: usize,
    pub(super) gap_x: usize,
    pub(super) gap_y: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub(super) x: usize,
    pub(super) y: usize,
    /// Whether its row runs from right to left.
    pub(super) reversed: bool,
}

pub(super) struct Layout {
    pub(super) places: Vec<Place>,
    pub(super) width: usize,
    pub(super) height: usize,
}

impl Grid {
    pub(super) fn place(&self, nodes: &[Node]) -> Layout {
        let layers = layers(nodes);
        let stacked = |layer: &Vec<usize>| -> usize {
            layer.iter().map(|node| nodes[*node].height + self.gap_y).sum()
        };
        let (mut places, mut top) = (vec![Place::default(); nodes.len()], self.gap_y);
        for (row, layers) in layers.chunks(self.columns).enumerate() {
            let height = layers.iter().map(stacked).max().unwrap_or_default();
            let reversed = row % 2 == 1;
            for (step, layer) in layers.iter().enumerate() {
                let column = if reversed { self.columns - 1 - step } else { step };
                let x = self.gap_x + column * (self.box_width + self.gap_x);
                let mut y = top + (height - stacked(layer)) / 2;
                for &node in layer {
                    places[node] = Place { x, y, reversed };
                    y += nodes[node].height + self.gap_y;
                }
            }
            top += height;
        }
        let width = self.gap_x + layers.len().min(self.columns) * (self.box_width + self.gap_x);
        Layout { places, width, height: top }
    }
}

/// Groups the nodes by depth, each just before its earliest child.
fn layers(nodes: &[Node]) -> Vec<Vec<usize>> {
    let mut from_end = vec![0; nodes.len()];
    for (child, node) in nodes.iter().enumerate().rev() {
        for &parent in &node.parents {
            from_end[parent] = from_end[parent].max(from_end[child] + 1);
        }
    }
    let mut layers = vec![Vec::new(); from_end.iter().max().map_or(0, |deepest| deepest + 1)];
    from_end.iter().enumerate().for_each(|(node, depth)| layers[*depth].push(node));
    layers.reverse();
    layers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_stay_on_the_canvas_and_never_overlap() {
        let grid = Grid { columns: 4, box_width: 100, gap_x: 20, gap_y: 10 };
        let parents = |node: usize| {
            (0..node).rev().take(3).filter(|parent| (parent + node) % 3 != 1).collect()
        };
        let nodes: Vec<_> = (0..200)
            .map(|node| Node { parents: parents(node), height: 30 + node % 5 * 20 })
            .collect();
        let layout = grid.place(&nodes);
        for (index, (a, node)) in layout.places.iter().zip(&nodes).enumerate() {
            assert!(a.x + 100 <= layout.width && a.y + node.height <= layout.height);
            for (b, other) in layout.places.iter().zip(&nodes).take(index) {
                assert!(a.x != b.x || a.y >= b.y + other.height || b.y >= a.y + node.height);
            }
        }
    }
}
