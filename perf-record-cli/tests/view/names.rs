//! Where names come from, and where they must not.

use crate::support::*;
use std::fs;

fn lacks(dir: &testkit::Scratch, flags: &str, binary: &str) -> bool {
    let warnings = view(dir, flags).stderr;
    assert!(
        warnings
            .lines()
            .filter(|line| line.contains("symbols are missing"))
            .count()
            <= 1
    );
    warnings.contains(&format!(" {binary} (")) || warnings.contains(&format!(" {binary},"))
}

#[test]
fn inlined_functions_have_frames_unless_they_are_turned_off() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    for flags in ["", "-gz=zlib", "-gdwarf-4", "-flto"] {
        compile(&dir, SHOP, &format!("{flags} -o shop"));
        record(&dir, "--unwind ./shop 5");
        let (with, without) = (folded(&dir, ""), folded(&dir, "--no-inline"));
        assert!(
            weight_of(&with, ";parse_request;checksum;") > weight_of(&with, ";parse_request;") / 2,
            "{flags}"
        );
        assert_eq!(weight_of(&without, ";checksum;"), 0);
        assert_eq!(
            weight_of(&with, ";parse_request;"),
            weight_of(&without, ";parse_request;")
        );
    }
}

#[test]
fn a_rebuilt_program_is_named_from_the_cache_and_never_from_the_new_build() {
    testkit::require!(PerfEvents, Cc);
    for flags in ["", "--buildid-mmap", "-B"] {
        let dir = built();
        record(&dir, &format!("-g {flags} ./shop 2"));
        let before = folded(&dir, "");
        fs::copy(dir.join("shop"), dir.join("kept")).unwrap();
        compile(
            &dir,
            &SHOP.replace("parse_request", "wrong_request"),
            "-o new",
        );
        run(&dir, "cp new shop");
        if flags.is_empty() {
            assert_eq!(folded(&dir, ""), before);
            fs::rename(dir.join(".debug"), dir.join("moved")).unwrap();
            assert_eq!(folded(&dir, "--buildid-dir moved"), before);
        }
        let after = folded(&dir, "--symbols new");
        // Whole names, since an interrupt can add the kernel's blk_update_request.
        for name in [";serve_request;", ";parse_request;", ";wrong_request;"] {
            assert_eq!(weight_of(&after, name), 0, "{flags}: {name}");
        }
        assert!(weight_of(&after, ";shop+0x") > 0 && lacks(&dir, "", "shop"));
        assert!(
            view(&dir, "--symbols new")
                .stderr
                .contains("new is not the build of any binary")
        );
        run(&dir, "install -D kept old/shop");
        assert_eq!(folded(&dir, "--symbols old/shop"), before, "{flags}");
    }
}

#[test]
fn a_stripped_program_shows_offsets_until_the_advice_is_followed() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    run(&dir, "objcopy --only-keep-debug shop shop.debug");
    run(
        &dir,
        "objcopy --strip-all --add-gnu-debuglink=shop.debug shop stripped",
    );
    fs::rename(dir.join("shop.debug"), dir.join("elsewhere")).unwrap();
    record(&dir, "-N --unwind ./stripped 5");
    assert!(lacks(&dir, "", "stripped"));
    let named = folded(&dir, "--symbols shop");
    assert!(
        weight_of(&named, ";parse_request;checksum;") > 0
            && !lacks(&dir, "--symbols shop", "stripped")
    );

    // All of a function has one offset, that of its start.
    let symbols = run(&dir, "nm shop");
    let start = symbols
        .lines()
        .find_map(|line| line.strip_suffix(" T parse_request"))
        .unwrap();
    let unnamed = format!(";stripped+0x{};", start.trim_start_matches('0'));
    assert_eq!(
        weight_of(&folded(&dir, ""), &unnamed),
        weight_of(&named, ";parse_request;")
    );

    fs::copy(dir.join("elsewhere"), dir.join("shop.debug")).unwrap();
    assert_eq!(folded(&dir, ""), named);
    fs::remove_file(dir.join("stripped")).unwrap();
    assert_eq!(
        weight_of(&folded(&dir, "--symbols elsewhere"), ";checksum;"),
        weight_of(&named, ";checksum;")
    );
    assert!(refusal(&dir, "--symbols shop.c", 255).contains("no ELF file"));
}

#[test]
fn names_that_dwz_moved_to_a_shared_file_are_found() {
    testkit::require!(PerfEvents, Cc);
    if !has("dwz") {
        return;
    }
    let dir = built();
    compile(&dir, SHOP, "-no-pie -o twin");
    run(
        &dir,
        &format!(
            "dwz -m shared -M {} shop twin",
            dir.join("shared").display()
        ),
    );
    record(&dir, "./shop 3");
    assert!(weight_of(&folded(&dir, ""), ";parse_request;checksum;") > 0);
}

#[test]
fn stubs_and_the_vdso_have_names() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    let has_landing_pads = if cfg!(target_arch = "x86_64") {
        "-fcf-protection -Wl,-z,ibtplt"
    } else {
        "-mbranch-protection=standard"
    };
    for flags in ["", "-Wl,-z,now", has_landing_pads] {
        compile(&dir, include_str!("stub.c"), &format!("{flags} -o stub"));
        record(&dir, "-e page-faults -c 1 --unwind ./stub");
        let stacks = folded(&dir, "");
        assert!(
            weight_of(&stacks, ";main;getppid@plt;") == 1,
            "{flags}: {stacks:?}"
        );
    }
    compile(
        &dir,
        &include_str!("stub.c").replace("getppid()", "(int)strlen(\"\")"),
        "-static -include string.h -o stub",
    );
    record(&dir, "-e page-faults -c 1 --unwind ./stub");
    assert_eq!(weight_of(&folded(&dir, ""), ";main;strlen@plt;"), 1);

    record(&dir, "-F 10000 --unwind ./shop clock");
    assert_own_weights_are_perfs(&dir, "perf.data", "vdso");
    assert!(view(&dir, "").stdout.contains("[vdso]"));
}

#[test]
fn cpp_and_rust_are_demangled() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    let renamed = SHOP
        .replace("compress_logs", "_ZN3log7ArchiveIiE8compressEv")
        .replace("parse_request", "_ZN4shop5parse17h0123456789abcdefE");
    compile(&dir, &renamed, "-o shop");
    record(&dir, "./shop 3");
    let stacks = folded(&dir, "");
    assert!(
        weight_of(&stacks, "logger;log::Archive<int>::compress;") > 0
            && weight_of(&stacks, "shop;shop::parse;") > 0
    );
}

#[test]
fn a_perf_map_names_generated_code_also_after_it_is_deleted() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    let pid = String::from_utf8(record(&dir, "./jit map hot_loop")).unwrap();
    assert_own_weights_are_perfs(&dir, "perf.data", "perf map");
    let stacks = folded(&dir, "--buildid-dir none");
    assert!(weight_of(&stacks, "jit;hot_loop;") > weight_of(&stacks, "") / 2);
    fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
    assert_eq!(folded(&dir, ""), stacks);
    assert!(
        weight_of(&folded(&dir, "--buildid-dir none"), ";[jit]+0x") > 0
            && lacks(&dir, "--buildid-dir none", "[jit]")
    );
}

#[test]
fn a_jitdump_names_each_function_of_an_address_at_its_time() {
    testkit::require!(Perf, PerfEvents, Cc);
    let dir = built();
    record(&dir, "-k 1 ./jit dump");
    let stacks = folded(&dir, "");
    let [first, second] = [";first;", ";second;"].map(|name| weight_of(&stacks, name));
    assert!(
        first > 0 && second > 2 * first && weight_of(&stacks, "[jit]") == 0,
        "{stacks:?}"
    );
    let dump = testkit::names(&dir)
        .into_iter()
        .find(|name| name.ends_with(".dump"));
    let dump = fs::read(dir.join(dump.unwrap())).unwrap();
    let second_load = 40 + usize::from(dump[44]);
    let loaded_at = u64::from_ne_bytes(*dump[second_load + 8..].first_chunk().unwrap());
    let script = testkit::script(dir.join("perf.data"), &["--ns", "-F", "time,period,ip,dso"]);
    let before = script
        .lines()
        .filter(|line| line.ends_with(".map)"))
        .filter_map(|line| {
            let mut numbers = line
                .split_whitespace()
                .map(|word| word.replace(['.', ':'], "").parse::<u64>().unwrap());
            (numbers.next()? < loaded_at).then(|| numbers.next().unwrap())
        });
    assert_eq!(before.sum::<u64>(), first);

    record(&dir, "./jit dump");
    assert!(view(&dir, "").stderr.contains("record with -k 1"));
    assert_eq!(weight_of(&folded(&dir, ""), ";first;"), 0);
}

#[test]
fn inlined_methods_and_lambdas_without_symbols_are_told_apart() {
    testkit::require!(PerfEvents, Cc);
    if !has("g++") {
        return;
    }
    let dir = testkit::Scratch::new();
    let source = "#define SPIN for (long i = 0, x = 1; i < 30000000; i++) asm volatile(\"\" : \"=r\"(x) : \"0\"(x * x + i));
        namespace { struct Parser { void run() { SPIN } }; struct Writer { void run() { SPIN } }; }
        int main() { Parser().run(); Writer().run();
            [] { SPIN }();
            [] { SPIN }(); }";
    fs::write(dir.join("scopes.cc"), source).unwrap();
    run(&dir, "g++ -O2 -g scopes.cc -o scopes");
    record(&dir, "./scopes");
    let stacks = folded(&dir, "");
    for name in [
        "(anonymous namespace)::Parser::run",
        "(anonymous namespace)::Writer::run",
        "main::{lambda at line 4}::operator()",
        "main::{lambda at line 5}::operator()",
    ] {
        assert!(
            weight_of(&stacks, &format!(";main;{name};")) > 0,
            "{stacks:?}"
        );
    }
}

#[test]
fn a_debug_file_without_a_build_id_is_found_by_its_checksum() {
    testkit::require!(PerfEvents, Cc);
    let dir = built();
    compile(&dir, SHOP, "-Wl,--build-id=none -o shop");
    run(&dir, "objcopy --only-keep-debug shop shop.debug");
    run(
        &dir,
        "objcopy --strip-all --add-gnu-debuglink=shop.debug shop",
    );
    record(&dir, "./shop 2");
    assert!(weight_of(&folded(&dir, ""), ";parse_request;checksum;") > 0);
    run(&dir, "truncate -s +1 shop.debug");
    assert!(weight_of(&folded(&dir, ""), ";parse_request;checksum;") > 0);
    let uncached = folded(&dir, "--buildid-dir none");
    assert_eq!(weight_of(&uncached, "parse_request"), 0);
}
