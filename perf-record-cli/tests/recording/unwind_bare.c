// An x86 program that needs no C library, and keeps frame pointers.
#define FRAME __attribute__((noinline, noipa))

FRAME void inner(void) { for (volatile int i = 0; i < 50000000; i++); }
FRAME void outer(void) { inner(); }

#ifdef __x86_64__
// It passes for Go, and runs a function on another stack as Go's runtime does.
__attribute__((section(".gopclntab"), used)) static const char mark = 1;
char other_stack[1 << 16] __attribute__((aligned(16)));
FRAME void loop(void) {
    __asm__ volatile("mov %%rsp, %%rbx; lea other_stack+4096(%%rip), %%rsp; call outer; mov %%rbx, %%rsp" ::: "rax", "rbx", "memory");
}
#define EXIT "mov $60, %eax; xor %edi, %edi; syscall"
#else
FRAME void loop(void) { outer(); }
#define EXIT "mov $1, %eax; xor %ebx, %ebx; int $0x80"
#endif

__asm__(".text; .globl _start; .type _start, @function; _start: xor %ebp, %ebp; call loop;" EXIT "; .size _start, . - _start");
