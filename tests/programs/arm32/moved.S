@ Functions that start with each kind of instruction that a stub has to move. Each takes a number
@ and gives one, and harmless.cc knows which. Those named odd_* cannot be patched.
  .syntax unified
  .arch armv7-a
  .fpu vfpv3-d16
  .text

  .macro function name, state
  .balign 4
  .\state
  .global \name
  .type \name, %function
\name:
  .endm

  .macro end name
  .size \name, . - \name
  .endm

  @ A place inside a function, which a probe on calls can name.
  .macro inside name
  .type \name, %function
  .size \name, 4
\name:
  .endm

function thumb_double, thumb
  adds r0, r0, r0
  bx lr
end thumb_double

function arm_double, arm
  add r0, r0, r0
  bx lr
end arm_double

function t_empty, thumb
  bx lr
  nop
end t_empty

function t_literal, thumb
  ldr r1, 1f
  ldr.w r2, 2f
  add r0, r1
  add r0, r2
  bx lr
  .balign 4
1: .word 100
2: .word 20
end t_literal

  .balign 4
3: .short -5, 0
function t_backward, thumb
  ldrsh r1, 3b
  add r0, r1
  bx lr
end t_backward

function t_pair, thumb
  ldrd r2, r3, 1f
  add r0, r2
  add r0, r3
  bx lr
  .balign 4
1: .word 3, 40
end t_pair

function t_float, thumb
  vldr d0, 1f
  vcvt.s32.f64 s0, d0
  vmov r1, s0
  add r0, r1
  bx lr
  .balign 8
1: .double 9
end t_float

function t_address, thumb
  adr r1, 1f
  adr.w r2, 1f + 4
  ldr r1, [r1]
  ldr r2, [r2]
  add r0, r1
  add r0, r2
  bx lr
  .balign 4
1: .word 7, 70
end t_address

function t_add_pc, thumb
  movs r1, #(2f - 1f - 4)
1: add r1, pc
  ldr r1, [r1]
  add r0, r1
  bx lr
  .balign 4
2: .word 11
end t_add_pc

function t_zero, thumb
  cbz r0, 1f
  cbnz r0, 2f
  udf #0
1: movs r0, #50
2: bx lr
  nop
end t_zero

function t_branch, thumb
  cmp r0, #0
  beq.w 1f
  adds r0, #1
  bx lr
1: movs r0, #60
  bx lr
end t_branch

function t_block, thumb
  cmp r0, #0
  itete eq
  moveq r1, #1
  ldrne r1, 1f
  addeq r1, #1
  addne r1, #3
  it eq
  addeq r1, #10
  add r0, r1
  bx lr
  .balign 4
1: .word 300
end t_block

function t_block_return, thumb
  cmp r0, #0
  it eq
  bxeq lr
  negs r0, r0
  bx lr
end t_block_return

function t_call, thumb
  push {r4, lr}
  bl thumb_double
inside i_exchange
  blx arm_double
  adr.w r3, thumb_double
  orr r3, r3, #1
inside i_register
  mov r4, r3
  blx r4
  pop {r4, pc}
end t_call

function t_tail, thumb
  b.w thumb_double
end t_tail

@ Each flag, r12 and lr must survive a probe.
function t_flags, thumb
  push {r7, lr}
  mov.w ip, #5
  mov.w lr, #6
  mov.w r7, #7
  mov.w r1, #0xa8000000
  msr apsr_nzcvq, r1
inside i_flags
  nop.w
  mrs r1, apsr
  add.w r0, r0, r1, lsr #27
  add.w r0, r0, ip
  add.w r0, r0, lr
  add.w r0, r0, r7
  pop {r7, pc}
end t_flags

function t_table, thumb
  and r0, r0, #1
  tbb [pc, r0]
1: .byte (2f - 1b) / 2, (3f - 1b) / 2
2: adds r0, #1
3: adds r0, #2
  bx lr
end t_table

function a_literal, arm
  ldr r1, 1f
inside i_half
  ldrh r2, 2f
  add r0, r0, r1
  add r0, r0, r2
  bx lr
1: .word 100
2: .word 20
end a_literal

function a_address, arm
  adr r1, 1f
  mov r2, #(1f - 2f - 8)
inside i_index
2: ldr r2, [pc, r2]
  ldr r1, [r1]
inside i_float
  vldr s0, 1f
  vmov r3, s0
  add r0, r0, r1
  add r0, r0, r2
  add r0, r0, r3
  bx lr
1: .word 7
end a_address

function a_call, arm
  push {r4, lr}
  cmp r0, #0
  addeq r0, r0, #1
inside i_maybe_call
  blne arm_double
inside i_arm_exchange
  blx thumb_double
  adr r3, arm_double
inside i_arm_register
  blx r3
  pop {r4, pc}
end a_call

function a_tail, arm
  b arm_double
end a_tail

function odd_entered, thumb
  adds r0, #1
1: adds r0, #1
  cmp r0, #10
  blt 1b
  bx lr
end odd_entered

function odd_loop, thumb
1: adds r0, #1
  cmp r0, #10
  blt 1b
  bx lr
end odd_loop

  .section .note.GNU-stack, "", %progbits
