pub struct Grid {
    width: usize,
    cells: Vec<u8>,
}

impl Grid {
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, cells: vec![0; width * height] }
    }

    /// ```
    /// let mut grid = assorted::grid::Grid::new(2, 3);
    /// grid.fill_row(1, 7);
    /// assert_eq!(grid.sum(), 14);
    /// ```
    pub fn fill_row(&mut self, row: usize, value: u8) {
        for column in 1..self.width {
            self.cells[row * self.width + column] = value;
        }
    }

    /// ```
    /// assert_eq!(assorted::grid::Grid::new(2, 2).sum(), 0);
    /// ```
    pub fn sum(&self) -> u32 {
        self.cells.iter().map(|&cell| u32::from(cell)).sum()
    }
}
