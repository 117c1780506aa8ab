//! Dates in the Gregorian calendar.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Date {
    pub year: u32,
    pub month: u32,
    pub day: u32,
}

impl Date {
    /// Reads `YYYY-MM-DD`.
    ///
    /// ```
    /// assert_eq!(calendar::Date::parse("2024-02-29").unwrap().day, 29);
    /// ```
    pub fn parse(text: &str) -> Option<Date> {
        let mut numbers = text.split('-').map(|part| part.parse().ok());
        let (year, month, day) = (numbers.next()??, numbers.next()??, numbers.next()??);
        if !(1..=12).contains(&month) || day == 0 || day > days_in_month(year, month) {
            return None;
        }
        Some(Date { year, month, day })
    }

    pub fn next(mut self) -> Date {
        self.day += 1;
        if self.day > days_in_month(self.year, self.month) {
            self.day = 1;
            self.month += 1;
        }
        if self.month > 12 {
            self.month = 1;
            self.year += 1;
        }
        self
    }

    pub fn day_of_year(self) -> u32 {
        let mut days = self.day;
        for month in 1..self.month {
            days += days_in_month(self.year, month);
        }
        days
    }
}

fn days_in_month(year: u32, month: u32) -> u32 {
    match month {
        2 if is_leap(year) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

fn is_leap(year: u32) -> bool {
    if year % 100 == 0 {
        year % 400 != 0
    } else {
        year % 4 == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn date(text: &str) -> Date {
        Date::parse(text).unwrap()
    }

    #[test]
    fn parses_a_date() {
        assert_eq!(date("1999-12-31").year, 1999);
    }

    #[test]
    fn refuses_nonsense() {
        assert_eq!(Date::parse("soon"), None);
        assert_eq!(Date::parse("2023-13-01"), None);
        assert_eq!(Date::parse("2023-02-29"), None);
    }

    #[test]
    fn steps_into_a_new_month() {
        assert_eq!(date("2023-04-30").next(), date("2023-05-01"));
    }

    #[test]
    fn steps_into_a_new_year() {
        assert_eq!(date("2023-12-31").next(), date("2024-01-01"));
    }

    #[test]
    fn steps_onto_a_leap_day() {
        assert_eq!(date("2024-02-28").next().day, 29);
    }

    #[test]
    fn counts_a_common_year() {
        assert_eq!(date("2023-12-31").day_of_year(), 365);
    }

    #[test]
    fn counts_the_year_2000() {
        assert_eq!(date("2000-12-31").day_of_year(), 366);
    }

    #[test]
    fn steps_into_march_1900() {
        assert_eq!(date("1900-02-28").next().month, 3);
    }
}
