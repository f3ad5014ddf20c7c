#include <list>
static volatile long sink;
static inline __attribute__((always_inline)) void stir(long n) { for (long i = 0; i < n; i++) sink += i; }
__attribute__((noipa)) void parse(long n) {
    for (long i = 0; i < 3 * n; i++) sink ^= i; // heavy
    stir(n); // light
}
__attribute__((noipa)) void collect() { std::list<long> all; for (long i = 0; i < 9999; i++) all.push_back(i); }
__attribute__((noipa)) void read_head() { parse(1000000), sink++; }
__attribute__((noipa)) void read_body() { parse(4000000), sink++; }
int main() { for (int i = 0; i < 10; i++) { read_head(), read_body(); for (int j = 0; j < 60; j++) collect(); } }
