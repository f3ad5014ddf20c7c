use std::collections::{BTreeMap, HashMap};

fn main() {
    let sorted: BTreeMap<_, _> = (0..9).map(|key| (key.to_string(), vec![key])).collect();
    let mut hashed: HashMap<_, _> = sorted.iter().map(|(key, list)| (list, key)).collect();
    hashed.retain(|_, key| key.parse::<f64>().is_ok());
    println!("{sorted:?} {hashed:?}");
}
