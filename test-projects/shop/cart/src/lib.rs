#[derive(Default)]
pub struct Cart {
    prices: Vec<u32>,
}

impl Cart {
    pub fn add(mut self, cents: u32) -> Self {
        self.prices.push(cents);
        self
    }

    pub fn total(&self) -> u32 {
        self.prices.iter().sum()
    }

    pub fn share_between(&self, people: usize) -> Vec<u32> {
        if people == 0 {
            return Vec::new();
        }
        money::split(self.total(), people)
    }
}
