pub fn total(price: u32, count: u32, is_export: bool) -> u32 {
    let net = price * count;
    if !is_export {
        return net + net / 5;
    }
    let crates = count.div_ceil(12);
    let packing = crates * 30;
    let freight = crates * 110;
    let insured = net + packing;
    let insurance = insured / 50;
    let duty = insured / 10;
    let fees = insurance - duty / 100 + duty;
    let papers = 25;
    let extras = packing + freight + fees;
    let gross = net + extras;
    let rounded = gross / 5 * 5;
    rounded - papers
}

#[test]
fn home_orders_pay_tax() {
    assert_eq!(total(10, 5, false), 60);
}

#[test]
fn exports_pay_for_papers() {
    assert_eq!(total(10, 12, true), 300);
}
