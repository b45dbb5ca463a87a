//! How every benchmark prints a figure.

pub fn verdict(what: &str, value: f64, unit: &str, target: f64) -> bool {
    let is_met = value <= target;
    println!("  {what:<44}{value:6.2} {unit}, target {target}: {}", if is_met { "met" } else { "MISSED" });
    is_met
}

pub fn figure(what: &str, value: f64, unit: &str) {
    println!("  {what:<44}{value:6.2} {unit}");
}
