#!/bin/sh
# Fills fuzz/corpus/unwind with small real binaries, each after 256 bytes that stand for a stack.
set -eu
corpus=$(dirname "$0")/corpus/unwind
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
mkdir -p "$corpus"

cat >"$scratch/p.c" <<'END'
int puts(const char *);
int realigned(int n) { char a[64] __attribute__((aligned(256))), b[n]; return puts(a) + puts(b); }
int main(int n, char **words) { return n > 9 ? puts(*words) + realigned(n) : main(n + 1, words) * n; }
END
add() { { tail -c +1025 "$scratch/p" | head -c 256; cat "$scratch/p"; } >"$corpus/$1"; }
small=-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=4096

# This one has Go's own table.
if [ "$(uname -m)" = x86_64 ]; then
    cc -s -static -nostdlib -fno-pie -fno-asynchronous-unwind-tables "$small" -o "$scratch/p" \
        "$(dirname "$0")/../perf-record-cli/tests/recording/unwind_bare.c"
    head -c 1024 /dev/zero >>"$scratch/p"
    add go
fi

n=0
for cc in cc "aarch64-linux-gnu-gcc -mbranch-protection=standard"; do
    command -v "${cc%% *}" >/dev/null || continue
    no_tables="-fno-asynchronous-unwind-tables -fno-unwind-tables"
    debug_frame="-g1 $no_tables"
    # The last has the section by which Go is known.
    for flags in -s "-s $no_tables" "-s -Wl,--no-eh-frame-hdr" "$debug_frame -gz" "$debug_frame" "$debug_frame -DGO"; do
        n=$((n + 1))
        # shellcheck disable=SC2086
        $cc -O1 $flags "$small" -o "$scratch/p" "$scratch/p.c"
        case $flags in *GO) sed -i 's/\.debug_line\x00/.gopclntab\x00\x00/' "$scratch/p" ;; esac
        add "$n"
    done
done
