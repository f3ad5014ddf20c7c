# Each function spins in a frame of its own kind. Those without .cfi directives have no table.
        .text
        .macro function name
        .globl \name
        .type \name, @function
        .p2align 4
\name:
        .endm
        .macro spin
        mov $30000000, %ecx
1:      dec %ecx
        jnz 1b
        .endm

function helper
        .cfi_startproc
        spin
        ret
        .cfi_endproc

# As OpenSSL's AES-GCM.
function frame_in_rax
        .cfi_startproc
        mov %rsp, %rax
        .cfi_def_cfa_register %rax
        push %rbp
        .cfi_offset %rbp, -16
        mov $14, %ebp
        sub $256, %rsp
        and $-128, %rsp
        call helper
        mov -8(%rax), %rbp
        .cfi_restore %rbp
        mov %rax, %rsp
        .cfi_def_cfa_register %rsp
        ret
        .cfi_endproc

# As x264's and ffmpeg's.
function realigned
        push %rbp
        push %rbx
        mov %rsp, %rax
        sub $200, %rsp
        and $-64, %rsp
        mov %rax, 128(%rsp)
        xor %eax, %eax
        xor %ebp, %ebp
        call helper
        spin
        mov 128(%rsp), %rsp
        pop %rbx
        pop %rbp
        ret

# As LuaJIT's. The table leads to the zero.
function wrong_table
        .cfi_startproc
        push $0
        spin
        pop %rax
        ret
        .cfi_endproc

# Nothing tells its frame: not its table, and not its instructions, whose two returns disagree.
function hopeless
        .cfi_startproc
        push $0
        spin
        jz 2f
        ret
2:      pop %rax
        ret
        .cfi_endproc

        .section .note.GNU-stack, "", @progbits
