// An x86 program that needs no C library, and keeps frame pointers.
#define FRAME __attribute__((noinline, noipa))
#define FUNCTION(name, code) \
    __asm__(".text; .globl " #name "; .type " #name ", @function;" #name ":" code "; .size " #name ", . - " #name)

void inner(void);
FRAME void outer(void) { inner(); }

#ifdef __x86_64__
// It does as stripped Go does. Only Go's own table says that this function makes no frame.
FUNCTION(inner, "mov $100000000, %eax; 1: dec %eax; jnz 1b; ret");
__asm__(".section .gopclntab, \"a\"; 0: .long 0xfffffff1, 0x08010000; .quad 1, 0, inner, 0, 0, 0, 1f - 0b, 2f - 0b;"
        "1: .byte 0, 2, 10, 0; 2: .long 0, 12, 10, 0, 0, 0, 0, 1; .text");
// Its own stack is lower than the system's, to which it switches for a call.
char own_stack[4096] __attribute__((aligned(16)));
FRAME void loop(void) { __asm__ volatile("xchg %r12, %rsp; call outer; xchg %r12, %rsp"); }
FUNCTION(_start, "mov %rsp, %r12; mov $own_stack + 4096, %rsp; call loop; mov $60, %eax; xor %edi, %edi; syscall");
#else
FRAME void inner(void) { for (volatile int i = 0; i < 50000000; i++); }
FRAME void loop(void) { outer(); }
FUNCTION(_start, "call loop; mov $1, %eax; xor %ebx, %ebx; int $0x80");
#endif
