//! Lists of CPUs.

use perf_data::CpuList;

fn list(text: &str) -> CpuList {
    text.parse().unwrap()
}

#[test]
fn order_spaces_and_spare_commas_do_not_matter() {
    let cpus = list(" 4-5, 0,,1 ,2-4,9,\n");
    assert_eq!(Vec::from_iter(cpus.iter()), [0, 1, 2, 3, 4, 5, 9]);
    assert_eq!(cpus.to_string(), "0-5,9");
}

#[test]
fn a_bad_list_is_named_in_one_short_line() {
    for text in [
        "",
        ",",
        "3-1",
        "a",
        "0-4294967296",
        "0\n1",
        &"é".repeat(999),
    ] {
        let message = text.parse::<CpuList>().unwrap_err().to_string();
        assert!(message.contains("not a CPU list"), "{message}");
        assert!(message.len() < 300 && !message.contains('\n'), "{message}");
    }
}

#[test]
fn a_huge_range_is_kept_whole_but_not_walked() {
    let all = list("0-4294967295");
    assert_eq!(all.iter().count(), 65536);
    assert!(all.contains(u32::MAX) && all.without(&all).is_empty());
    assert_eq!(all.without(&list("0-3")).to_string(), "4-4294967295");
}

#[test]
fn without_agrees_with_bit_masks() {
    let of = |mask: u32| CpuList::from_iter((0..6).filter(|bit| mask >> bit & 1 == 1));
    for (a, b) in (0..64).flat_map(|a| (0..64).map(move |b| (a, b))) {
        assert_eq!(of(a).without(&of(b)), of(a & !b));
    }
}
