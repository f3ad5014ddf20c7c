volatile unsigned long sink;
static inline __attribute__((always_inline)) void stir(unsigned long i) { sink += i * i ^ (sink >> 3); }
__attribute__((noipa)) static void grind(long n) { for (long i = 0; i < n; i++) stir(i); }
__attribute__((noipa)) static void serve(long n) { for (int i = 0; i < 10; i++) grind(n); sink++; }
int main(void) { serve(8000000); return 0; }
