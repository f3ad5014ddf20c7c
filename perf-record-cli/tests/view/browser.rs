//! The flame graph in Chromium.

use crate::outputs::{EVIL_FUNCTION, EVIL_THREAD, record_evil_names};
use crate::support::*;
use std::collections::BTreeMap;

fn decoded(text: &str) -> String {
    let mut parts = text.split('%');
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |text, part| {
        text + &char::from(u8::from_str_radix(&part[..2], 16).unwrap()).to_string() + &part[2..]
    })
}

#[test]
fn zoom_search_and_hover_work_and_the_picture_stands_without_scripts() {
    testkit::require!(PerfEvents, Cc);
    if !has("chromium") {
        return;
    }
    let dir = built();
    record_evil_names(&dir);
    record(&dir, "--unwind -o shop.data ./shop 10");
    view(&dir, "shop.data perf.data -o flame.svg");
    let page = crate::common::in_browser(&dir, include_str!("browser.html"));
    let lines = page
        .split_once("<pre id=\"seen\">")
        .unwrap()
        .1
        .split_once("</pre>")
        .unwrap()
        .0
        .lines();
    let seen: BTreeMap<_, _> = lines
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key, decoded(value)))
        .collect();
    println!("{seen:#?}");

    let stacks = folded(&dir, "shop.data perf.data");
    let share = |part, of| 100.0 * weight_of(&stacks, part) as f64 / weight_of(&stacks, of) as f64;
    let parsing = share(";parse_request;", "");
    for (key, percent) in [
        ("width", parsing),
        ("still width", parsing),
        ("zoomed parse_request", 100.0),
        ("zoomed main", 100.0),
        ("zoomed checksum", share(";checksum;", ";parse_request;")),
        ("zoomed render_template", 0.0),
        ("reset", parsing),
    ] {
        assert!(
            (seen[key].parse::<f64>().unwrap() - percent).abs() < 0.2,
            "{key} is not {percent}"
        );
    }
    let matched: f64 = seen["search"]
        .trim_start_matches("Matched: ")
        .trim_end_matches('%')
        .parse()
        .unwrap();
    assert!((matched - share(";render_template;", "")).abs() < 0.06);
    assert!(
        seen["hover"].contains(&format!("({:.2}%)", share(";checksum;", "")))
            && seen["hover"].ends_with("inlined in shop: checksum")
    );
    let facts = [
        "marked",
        "search for a sign",
        "after escape",
        "still has a search",
        "still label",
        "scripts",
    ]
    .map(|key| &*seen[key]);
    assert_eq!(
        facts,
        [
            "render_template",
            "Matched: 0.0%",
            "0",
            "false",
            "serve_request",
            "1"
        ]
    );
    assert!(
        [EVIL_THREAD, EVIL_FUNCTION]
            .iter()
            .all(|evil| seen["names"].lines().any(|name| name == *evil))
    );
}
