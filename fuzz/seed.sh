#!/bin/sh
# Fills fuzz/corpus with small recordings of `true`. Usage: fuzz/seed.sh PATH-TO-perf-record
set -eu
recorder=$1
corpus=$(dirname "$0")/corpus
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
mkdir -p "$corpus/reader" "$corpus/decompressor" "$corpus/events"

n=0
for flags in "" "-z" "-e task-clock --call-graph dwarf,64" "-e syscalls:sys_enter_close"; do
    n=$((n + 1))
    # shellcheck disable=SC2086
    set -- -q -N -e page-faults/period=20/ $flags
    "$recorder" "$@" -o "$scratch/file" true && mv "$scratch/file" "$corpus/reader/file-$n"
    "$recorder" "$@" -o - true >"$corpus/reader/pipe-$n"
    "$recorder" "$@" --threads -o "$scratch/$n" true
    { cat "$scratch/$n/data"; printf NEXTFILE; cat "$scratch/$n"/data.*; } >"$corpus/reader/directory-$n"
    # The workload kills its own recorder, after a few checkpoints.
    # shellcheck disable=SC2016
    "$recorder" "$@" --checkpoint=10ms -o "$scratch/file" sh -c 'sleep 0.1; kill -9 $PPID' || true
    mv "$scratch/file" "$corpus/reader/killed-$n"
    # Without its record header, a compressed stream starts with a zstd frame.
    cat "$scratch/$n"/data.* | tail -c +9 >"$corpus/decompressor/$n"
done
printf '{cycles,cpu/event=0xa8,period=9/u}:S,sched:*\ndwarf,512' >"$corpus/events/group"
printf 'mem:0x1000/8:w,imc/reads/\n0-1/0:2-3/2' >"$corpus/events/others"

mkdir -p "$corpus/profile"
cp "$corpus"/reader/file-* "$corpus"/reader/pipe-* "$corpus/profile"
"$recorder" -q -N --wakers -F 99 -o "$scratch/waits" sh -c 'sleep 0.02 | cat'
mv "$scratch/waits" "$corpus/profile"
# With the kernel's list, it would be larger than an input may be.
"$recorder" -q -N -e page-faults/period=20/u -o "$scratch/file" true
"$(dirname "$recorder")/perf-view" -q "$scratch/file" -o "$scratch/all.tar"
tar -xf "$scratch/all.tar" -C "$scratch" && tar -tf "$scratch/all.tar" | head -n 2 | tar -cf "$corpus/profile/archive" -C "$scratch" -T -
printf 'ffffffff81000000 T _text\nffffffff81000020 t _ZN1a1bIiEEvv\nffffffff81000040 t c\t[d]\n' >"$corpus/profile/kallsyms"
printf '1000 20 _RNvCs1234_7mycrate3foo\n1010 40 b c\n' >"$corpus/profile/map"
{ printf 'DTiJ\1\0\0\0\50'; head -c 35 /dev/zero; printf '\72'; head -c 28 /dev/zero; printf '\20\0\0\0\0\0\0\40'; head -c 15 /dev/zero; printf 'f\0'; } >"$corpus/profile/jitdump"
echo 'static inline int f(int x) { return puts("") * x; } int main(int n) { return f(n) + f(2); }' |
    cc -w -g -O2 -xc - -o "$corpus/profile/program"
