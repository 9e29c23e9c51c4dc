//! A page's rows, in the parts that they were gathered in.

/// `P` is a view of one part's values.
pub struct Parts<P> {
    items: Vec<P>,
    /// The first row of each part, and then the number of all rows.
    starts: Vec<usize>,
}

impl<P: Copy> Parts<P> {
    /// Each part comes with its number of rows.
    pub fn new(parts: impl IntoIterator<Item = (P, usize)>) -> Self {
        let (mut items, mut starts, mut end) = (Vec::new(), vec![0], 0);
        for (item, rows) in parts {
            end += rows;
            items.push(item);
            starts.push(end);
        }
        Self { items, starts }
    }

    pub fn one(item: P, rows: usize) -> Self {
        Self::new([(item, rows)])
    }

    pub fn rows(&self) -> usize {
        self.starts[self.items.len()]
    }

    /// The part that holds a row of the page, and the row's number there.
    pub fn locate(&self, row: usize) -> (P, usize) {
        let index = self.starts.partition_point(|&start| start <= row) - 1;
        (self.items[index], row - self.starts[index])
    }

    /// Each part and its number of rows.
    pub fn iter(&self) -> impl Iterator<Item = (P, usize)> {
        self.items.iter().zip(self.starts.windows(2)).map(|(&item, ends)| (item, ends[1] - ends[0]))
    }
}
