use cart::Cart;

#[test]
fn adds_up() {
    assert_eq!(Cart::default().add(250).add(100).total(), 350);
}

#[test]
fn shares_a_round_bill() {
    assert_eq!(Cart::default().add(400).share_between(2), [200, 200]);
}

#[test]
fn shares_an_odd_bill() {
    assert_eq!(Cart::default().add(401).share_between(2), [200, 201]);
}
