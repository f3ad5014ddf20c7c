/* A frame that holds an SVE vector, so that its size depends on the CPU. */
#include <arm_sve.h>

__attribute__((noipa)) void spin(svint32_t *vector) { for (volatile int i = 0; i < 30000000; i++); }
__attribute__((noipa)) int hold_vector(void) { svint32_t vector; spin(&vector); return 0; }
int main(void) { return hold_vector() + hold_vector(); }
